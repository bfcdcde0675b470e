//! Records within a larger JSON object, such as a page of an API or a DCAT catalog.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::value::RawValue;

use super::{
    Fields,
    fields::{Object, WHOLE, find},
};

const MAX_DEPTH: usize = 4;
const PATHS_SHOWN: usize = 5;
/// JSON-LD, DCAT and GeoJSON put the records here, in an object that has an id of its own.
const STANDARD: [&str; 3] = ["@graph", "dataset", "features"];
/// The usual names under which APIs list records. An ordinary record may have such a list too.
const USUAL: [&str; 9] = ["data", "docs", "entries", "hits", "items", "records", "result", "results", "rows"];

/// What a list holds, by its first item.
#[derive(PartialEq)]
enum Items {
    None,
    WithIds,
    WithoutIds,
}

/// Where the records are in `first`, which is the input's first value. `None` if it is a record itself.
///
/// `may_be_wrapping` is false if the input's form shows that a value with an id is a record.
pub(super) fn path_in(first: &RawValue, fields: &Fields, may_be_wrapping: bool) -> Result<Option<String>> {
    let Ok(outer) = serde_json::from_str::<Object<'_>>(first.get()) else { return Ok(None) };
    let has_id = fields.has_id(&outer);
    let has_standard_list = STANDARD.iter().any(|&name| outer.contains_key(name));
    if fields.is_export(&outer) || has_id && !may_be_wrapping && !(has_standard_list && is_linked_data(&outer)) {
        return Ok(None);
    }
    let mut lists = BTreeMap::new();
    gather(&outer, "", fields, &mut lists);
    // A list with a usual name stays a candidate even if it is empty or lacks ids, unless another such list has ids.
    // Otherwise a list of facets with ids could be taken for the records.
    let is_settled = lists.iter().any(|(path, items)| *items == Items::WithIds && is_usual(path));
    lists.retain(|path, items| match items {
        Items::WithIds => true,
        Items::WithoutIds => is_usual(path) && !is_settled,
        Items::None => is_usual(path) && !is_settled && !has_id,
    });
    let paths = Vec::from_iter(lists.into_keys());
    let standard = Vec::from_iter(paths.iter().filter(|path| STANDARD.contains(&path.as_str())));
    match (&paths[..], &standard[..]) {
        ([], _) => Ok(None),
        ([path], _) if !has_id => Ok(Some(path.clone())),
        (_, [path]) if is_linked_data(&outer) => Ok(Some((*path).clone())),
        _ => {
            let choices = Vec::from_iter(paths.iter().take(PATHS_SHOWN).map(|path| format!("--records-at {path:.60}")));
            let itself = if has_id { format!(", or --records-at {WHOLE} if it is one record") } else { String::new() };
            bail!("the object holds lists that may be the records; say {}{itself}", choices.join(" or "))
        }
    }
}

/// The items of the list at `path`.
pub(super) fn records_at<'a>(envelope: &'a RawValue, path: &str) -> Result<Vec<&'a RawValue>> {
    let outer: Object<'_> = serde_json::from_str(envelope.get()).context("not a JSON object with plain names")?;
    let list = find(&outer, path).with_context(|| format!("no `{path}` field, in which to find the records"))?;
    serde_json::from_str(list.get()).ok().with_context(|| format!("`{path}` is not a list of records"))
}

/// Where the records are in a file of a folder, if it is a page. Such a file is usually a record, which needs no id of its own
/// and may have any list. So it is a page only if its list has a usual name, or it lacks the id that a flag asks for.
pub(super) fn path_in_page(first: &RawValue, fields: &Fields) -> Option<String> {
    let path = path_in(first, fields, true).ok()??;
    let has_id = |record: &RawValue| serde_json::from_str(record.get()).is_ok_and(|it| fields.has_id(&it));
    let has_records = records_at(first, &path).ok()?.first().is_some_and(|record| has_id(record));
    (has_records && (is_usual(&path) || fields.id.is_some())).then_some(path)
}

pub(super) fn is_usual(path: &str) -> bool {
    USUAL.iter().chain(&STANDARD).any(|&name| path.rsplit('.').next() == Some(name))
}

/// Whether the object declares itself a DCAT catalog, a JSON-LD graph or a GeoJSON collection.
fn is_linked_data(outer: &Object<'_>) -> bool {
    let types = ["@type", "type"].into_iter().filter_map(|name| outer.get(name));
    let mut types = types.map(|it| it.get().trim_matches('"'));
    outer.contains_key("@graph") || types.any(|it| it.ends_with("Catalog") || it == "FeatureCollection")
}

/// Finds the lists of objects in and below `object`, by their dotted paths.
fn gather(object: &Object<'_>, above: &str, fields: &Fields, lists: &mut BTreeMap<String, Items>) {
    for (name, value) in object {
        let path = format!("{above}{name}");
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(value.get()) {
            let items = match items.first().map(|item| serde_json::from_str::<Object<'_>>(item.get())) {
                None => Items::None,
                Some(Ok(first)) if fields.has_id(&first) => Items::WithIds,
                Some(Ok(_)) => Items::WithoutIds,
                Some(Err(_)) => continue,
            };
            lists.insert(path, items);
        } else if path.matches('.').count() + 1 < MAX_DEPTH
            && path.len() < 256
            && let Ok(inner) = serde_json::from_str(value.get())
        {
            gather(&inner, &format!("{path}."), fields, lists);
        }
    }
}
