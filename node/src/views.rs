//! A catalog's revisions, changes and conflicts as the command line and HTTP both show them.

use std::time::{Duration, SystemTime};

use filbert::{Catalog, CatalogChange, Conflict, Dispute, Error, Revert, Reverted, Revision, Rule};
use filbert_protocol::{Data, Plain};
use jiff::Timestamp;
use serde::Serialize;
use similar::TextDiff;
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    datum::Json,
    representation::{Typing, Untyped},
};

/// After this, a diff is still right but may not be the shortest.
const DIFF_WITHIN: Duration = Duration::from_millis(50);
/// Larger sides get no diff.
const MAX_DIFFED_BYTES: usize = 1 << 20;

/// A record, or its absence.
#[derive(Serialize, ToSchema)]
pub(crate) struct Content {
    /// Tells a delete from a record that is JSON's `null`.
    pub(crate) deleted: bool,
    /// JSON as it is, and text as a string.
    #[schema(value_type = Value)]
    pub(crate) record: Option<Json>,
    #[serde(flatten)]
    typing: Typing,
}

/// When and where a version was written.
#[derive(Serialize, ToSchema)]
pub(crate) struct Provenance {
    /// In the form of RFC 3339.
    written: Option<String>,
    /// The name of the member at which it was written.
    site: Option<String>,
    /// The record's own version.
    version: Option<i64>,
}

/// One version of an id.
#[derive(Serialize, ToSchema)]
pub(crate) struct RevisionView {
    pub(crate) id: String,
    pub(crate) revision: String,
    #[serde(flatten)]
    pub(crate) provenance: Provenance,
    #[serde(flatten)]
    pub(crate) content: Content,
}

/// An id that has changed, with what it has now.
#[derive(Serialize, ToSchema)]
pub(crate) struct ChangeView {
    /// Where to go on from, once this change has been dealt with.
    pub(crate) cursor: String,
    #[serde(flatten)]
    current: RevisionView,
    /// How many conflicts the id has.
    conflicts: u32,
}

/// A write that lost to one which had not seen it.
#[derive(Serialize, ToSchema)]
pub(crate) struct ConflictView {
    pub(crate) id: String,
    pub(crate) key: String,
    #[serde(flatten)]
    pub(crate) content: Content,
    #[serde(flatten)]
    pub(crate) provenance: Provenance,
    /// From the current record to this one, in the unified form. Bytes and records of over 1 MiB have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) diff: Option<String>,
}

/// An id that has conflicts, with all its sides.
#[derive(Serialize, ToSchema)]
pub(crate) struct DisputeView {
    pub(crate) current: RevisionView,
    pub(crate) losers: Vec<ConflictView>,
}

/// What a revert did, or would do.
#[derive(Serialize, ToSchema)]
pub(crate) struct RevertView {
    dry_run: bool,
    /// The records that got their earlier content back.
    restored: u64,
    /// The records that did not exist then.
    deleted: u64,
    /// The ids that were left alone: this member missed what they had then, or they were written meanwhile.
    skipped: u64,
    some_restored: Vec<String>,
    some_deleted: Vec<String>,
    some_skipped: Vec<String>,
    /// `local` or `shared`, if anything was written.
    receipt: Option<String>,
}

impl Content {
    fn new(record: Option<&Data>) -> Self {
        let (record, typing) = record.map(|record| Untyped::Document.represent(record)).unzip();
        Self { deleted: record.is_none(), record, typing: typing.unwrap_or_default() }
    }

    pub(crate) fn text(&self) -> &str {
        self.record.as_ref().map_or("(deleted)", |json| json.get())
    }
}

impl Provenance {
    fn new(written: Option<SystemTime>, site: Option<String>, version: Option<i64>) -> Self {
        Self { written: written.and_then(rfc_3339), site, version }
    }

    pub(crate) fn text(&self) -> String {
        let when = self.written.clone().or(self.version.map(|version| format!("version {version}")));
        let site = self.site.as_ref().map(|site| format!(" at {site}"));
        when.unwrap_or("adopted".into()) + &site.unwrap_or_default()
    }
}

impl From<Revision<Data>> for RevisionView {
    fn from(Revision { id, revision, record, written, site, version, .. }: Revision<Data>) -> Self {
        Self {
            id,
            revision,
            provenance: Provenance::new(written, site, version),
            content: Content::new(record.as_ref()),
        }
    }
}

impl From<CatalogChange<Data>> for ChangeView {
    fn from(CatalogChange { cursor, current, conflicts, .. }: CatalogChange<Data>) -> Self {
        Self { cursor, current: current.into(), conflicts }
    }
}

impl From<Conflict<Data>> for ConflictView {
    fn from(Conflict { id, key, record, version, written, site, .. }: Conflict<Data>) -> Self {
        Self {
            id,
            key,
            content: Content::new(record.as_ref()),
            provenance: Provenance::new(written, site, version),
            diff: None,
        }
    }
}

impl From<Dispute<Data>> for DisputeView {
    fn from(Dispute { current, losers, .. }: Dispute<Data>) -> Self {
        let with_diff = |loser: Conflict<Data>| {
            let diff = diff(current.record.as_ref(), loser.record.as_ref(), &loser.key);
            ConflictView { diff, ..loser.into() }
        };
        let losers = losers.into_iter().map(with_diff).collect();
        Self { current: current.into(), losers }
    }
}

impl RevertView {
    pub(crate) fn new(reverted: Reverted, dry_run: bool) -> Self {
        let Reverted { restored, deleted, skipped, some_restored, some_deleted, some_skipped, receipt, .. } = reverted;
        let receipt = receipt.map(|receipt| receipt.to_string());
        Self { dry_run, restored, deleted, skipped, some_restored, some_deleted, some_skipped, receipt }
    }
}

/// With all its digits, so that a revert to this time gives this version.
pub(crate) fn rfc_3339(time: SystemTime) -> Option<String> {
    Timestamp::try_from(time).ok().map(|time| format!("{time:.6}"))
}

/// The revert that a user means by `to`, which is a time or one id's revision.
pub(crate) fn revert(catalog: &Catalog<Data>, id: Option<&str>, to: &str) -> filbert::Result<Revert> {
    match (id, to.trim().parse::<Timestamp>().and_then(SystemTime::try_from)) {
        (None, Ok(time)) => Ok(catalog.revert(time)),
        (Some(id), Ok(time)) => Ok(catalog.revert_record(id, time)),
        (Some(id), Err(_)) if to.bytes().all(|byte| byte.is_ascii_hexdigit()) => Ok(catalog.revert_to_revision(id, to)),
        _ => Err(Error::invalid(format!(
            "`{to:.80}` is neither a time with its zone, such as 2026-03-01T12:00:00Z, nor the revision of an id that is named"
        ))),
    }
}

/// Changes with the id's record, and also when another write loses, so that nobody dismisses a side that they have not seen.
pub(crate) fn tag_of(Dispute { current, losers, .. }: &Dispute<Data>) -> String {
    let keys = String::from_iter(losers.iter().map(|loser| &*loser.key));
    format!("{}-{:x}", current.revision, xxh3_64(keys.as_bytes()))
}

/// Reads `current`, `newest` or `site:NAME`.
pub(crate) fn rule(text: &str) -> filbert::Result<Rule> {
    match (text, text.split_once([':', '='])) {
        ("current", _) => Ok(Rule::Current),
        ("newest", _) => Ok(Rule::Newest),
        (_, Some(("site", name))) if !name.is_empty() => Ok(Rule::Site(name.into())),
        _ => Err(Error::invalid("a rule is `current`, `newest` or `site:NAME`")),
    }
}

pub(crate) fn diff(current: Option<&Data>, loser: Option<&Data>, key: &str) -> Option<String> {
    let lines = |side: Option<&Data>| side.map_or(Some(String::new()), in_lines);
    let (current, loser) = lines(current).zip(lines(loser))?;
    let diff = TextDiff::configure().timeout(DIFF_WITHIN).diff_lines(&current, &loser);
    Some(diff.unified_diff().missing_newline_hint(false).header("current", key).to_string())
}

/// A record with a line for each field or element, so that its diff shows just those that differ.
fn in_lines(record: &Data) -> Option<String> {
    let text = match record.plain().filter(|_| record.size() <= MAX_DIFFED_BYTES)? {
        Plain::Json(json) => json_in_lines(json),
        Plain::Text(text) => text.replace("><", ">\n<"),
        Plain::Bytes(_) => return None,
        _ => Untyped::Value.represent(record).0.to_string(),
    };
    Some(if text.ends_with('\n') { text } else { text + "\n" })
}

/// It is not parsed, since that would round long numbers and hide that they differ.
fn json_in_lines(json: &str) -> String {
    let mut lines = String::new();
    let mut is_quoted = false;
    let mut is_escaped = false;
    for c in json.chars() {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        match c {
            _ if is_quoted => lines.push(c),
            '{' | '[' | ',' => lines.extend([c, '\n']),
            '}' | ']' => lines.extend(['\n', c]),
            ':' => lines.push_str(": "),
            _ => lines.extend(Some(c).filter(|c| !c.is_ascii_whitespace())),
        }
    }
    lines
}

#[test]
fn a_diff_shows_the_fields_that_differ_whatever_the_spacing() {
    let sides =
        [r#"{"n":10000000000000000000001,"a":"x, y"}"#, "{ \"n\": 10000000000000000000002,\n \"a\": \"x, y\" }"];
    let [current, loser] = sides.map(|json| Data::from(Plain::Json(json)));
    let expected = "--- current\n+++ k\n@@ -1,4 +1,4 @@\n {\n-\"n\": 10000000000000000000001,\n+\"n\": 10000000000000000000002,\n \"a\": \"x, y\"\n }\n";
    assert_eq!(diff(Some(&current), Some(&loser), "k").unwrap(), expected);
}
