//! What each release has stored opens in this one. `tests/fixtures` has a folder for each set of formats.
//!
//! To add one, run these tests with `FIXTURE` set to its path.

use std::{fs, path::Path};

use filbert_tests::process::{Lab, Member};

use crate::{lab, sample, with_client};

fn persistent(lab: &Lab) -> Member {
    let mut member = Member::new(lab);
    member.flags = ["--set", "persistence=async", "--set", "journal.slack=4KiB"].map(String::from).into();
    member
}

fn copy_files(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    fs::create_dir_all(&to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap).filter(|file| file.file_name() != "lock") {
        fs::copy(file.path(), to.as_ref().join(file.file_name())).unwrap();
    }
}

fn assert_opens(lab: &Lab, fixture: &Path) {
    let mut member = persistent(lab);
    copy_files(fixture.join("data"), &member.data_dir);
    member.start();
    let restored = Member::alone(lab);
    restored.run(&["restore", fixture.join("backup").to_str().unwrap(), "--force"]).success();
    member.wait_ready();
    [member, restored].iter().for_each(|member| with_client(&member.address(), sample::check));
}

#[test]
fn every_fixture_opens_whole() {
    let (lab, folder) = (lab(), Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures"));
    let opened = fs::read_dir(folder).unwrap().map(|fixture| assert_opens(&lab, &fixture.unwrap().path()));
    assert!(opened.count() > 0);
}

#[test]
fn what_this_build_stores_opens_whole_and_a_newer_format_is_refused_untouched() {
    let lab = lab();
    let (mut member, fixture) = (persistent(&lab), std::env::var("FIXTURE").unwrap_or_else(|_| lab.path("fixture")));
    member.start();
    member.wait_ready();
    with_client(&member.address(), sample::fill);
    fs::create_dir_all(&fixture).unwrap();
    member.run(&["backup", &format!("{fixture}/backup")]).success();
    member.terminate().success();
    copy_files(&member.data_dir, format!("{fixture}/data"));
    assert_opens(&lab, fixture.as_ref());

    let files = || Vec::from_iter(fs::read_dir(&member.data_dir).unwrap().map(|file| file.unwrap().path()));
    let serve = || lab.run(&["serve", "--listen", &member.address(), "--data-dir", &member.data_dir]);
    let journal = files().into_iter().find(|path| path.to_string_lossy().contains("journal-")).unwrap();
    let raise_format = |path: &Path, at: usize| {
        let mut bytes = fs::read(path).unwrap();
        bytes[at] += 1;
        bytes
    };
    fs::write(&journal, raise_format(&journal, 4)).unwrap();
    let contents = || Vec::from_iter(files().into_iter().map(|path| fs::read(path).unwrap()));
    let before = contents();
    serve().fails_with("it has format 3, and this build reads up to 2");
    assert!(contents() == before);
    copy_files(format!("{fixture}/data"), &member.data_dir);
    fs::remove_file(Path::new(&member.data_dir).join("control.redb")).unwrap();
    serve().fails_with("it has a journal but no control.redb");
    let newer = lab.file("newer", raise_format(&Path::new(&fixture).join("backup"), 10));
    Member::alone(&lab).run(&["restore", &newer]).fails_with("it has format 3, and this build reads up to 2");
}
