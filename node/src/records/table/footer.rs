//! Rows that are about a table, and not of it: totals, and notes below the last row.

/// In the languages in which spreadsheets most often write it.
const TOTALS: [&str; 17] = [
    "total",
    "totals",
    "subtotal",
    "totale",
    "totaal",
    "totalt",
    "totaux",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "gesamtergebnis",
    "suma",
    "summa",
    "razem",
    "итого",
    "合計",
];
const QUALIFIERS: [&str; 6] = ["grand", "sub", "overall", "general", "général", "all"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Footer {
    /// `Total` for an id, and only figures beside it.
    Anywhere,
    /// Such as `Total nitrogen`, or `Total` with words beside it, which is a record if ordinary rows follow it.
    IfLast,
}

/// `None` for an ordinary row. `id` is the place of its id.
pub(super) fn judge(cells: &[&str], id: usize) -> Option<Footer> {
    let mut filled = cells.iter().map(|cell| cell.trim()).enumerate().filter(|(_, cell)| !cell.is_empty());
    let (label_place, label) = filled.next()?;
    let id_cell = cells.get(id).map_or("", |cell| cell.trim());
    let is_alone = filled.clone().next().is_none();
    let is_figure = |cell: &str| cell.contains(|c: char| c.is_ascii_digit()) || !cell.contains(char::is_alphabetic);
    let has_only_figures = filled.all(|(place, cell)| place == id || is_figure(cell));
    if cells.len() < 2 {
        return None;
    }
    let is_total = |word: &String| TOTALS.contains(&&**word);
    let id_words = words(id_cell);
    let is_just_total =
        id_words.iter().any(is_total) && id_words.iter().all(|it| is_total(it) || QUALIFIERS.contains(&&**it));
    let is_note = is_alone && label_place == id && (label.contains(' ') || label.starts_with(['#', '*', '(']));
    if !has_only_figures {
        is_just_total.then_some(Footer::IfLast)
    } else if is_just_total && label_place == id {
        Some(Footer::Anywhere)
    } else {
        (is_note || words(label).iter().chain(&id_words).any(is_total)).then_some(Footer::IfLast)
    }
}

/// In lower case, and without the punctuation around them.
fn words(label: &str) -> Vec<String> {
    let words = label.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase());
    words.filter(|word| !word.is_empty()).collect()
}
