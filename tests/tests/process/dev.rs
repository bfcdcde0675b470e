//! `filbert dev`.

use filbert::Status;
use serde_json::Value;

use crate::{http::get, lab, words};

#[test]
fn it_runs_three_members_and_a_console_and_comes_back_with_its_files() {
    let lab = lab();
    let (folder, flags) =
        (lab.path("data"), words("dev --port 0 --http 127.0.0.1:0 --set persistence=sync --json --data-dir"));
    for line in ["map put m k kept", "map get m k"] {
        let mut dev = lab.spawn(&[&flags[..], &[&folder]].concat());
        let banner: Value = serde_json::from_str(&dev.wait_for_line("{")).unwrap();
        let run = |line| lab.run(&[&["--connect", banner["members"][2].as_str().unwrap()], &words(line)[..]].concat());
        assert_eq!(run("status --json").json::<Status>().members.len(), 3);
        assert_eq!(run(line).success(), if line.contains("get") { "kept\n" } else { "" });
        assert!(get(&banner["console"].as_str().unwrap()["http://".len()..], "/").1.contains("<title>Filbert"));
        dev.interrupt();
        assert_eq!(dev.finish().with_code(0).stderr, "");
    }
}
