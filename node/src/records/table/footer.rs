//! Recognises the rows that describe a table and are not records: totals, and notes below the last row.

/// The word for a total, in the languages in which spreadsheets most often write it.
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
    /// The row has `Total` for an id and only figures beside it. It is a footer wherever it is.
    Anywhere,
    /// The row is a footer only if no ordinary row follows. Examples are `Total nitrogen`, and `Total` beside other
    /// words.
    IfLast,
}

/// Returns `None` for an ordinary row. `id` is the column of the id.
pub(super) fn classify(cells: &[&str], id: usize) -> Option<Footer> {
    let mut filled = cells.iter().map(|cell| cell.trim()).enumerate().filter(|(_, cell)| !cell.is_empty());
    let (label_column, label) = filled.next()?;
    let id_cell = cells.get(id).map_or("", |cell| cell.trim());
    let is_alone = filled.clone().next().is_none();
    let is_figure = |cell: &str| cell.contains(|c: char| c.is_ascii_digit()) || !cell.contains(char::is_alphabetic);
    let has_only_figures = filled.all(|(column, cell)| column == id || is_figure(cell));
    if cells.len() < 2 {
        return None;
    }
    let is_total = |word: &String| TOTALS.contains(&&**word);
    let id_words = words(id_cell);
    let is_just_total =
        id_words.iter().any(is_total) && id_words.iter().all(|it| is_total(it) || QUALIFIERS.contains(&&**it));
    let is_note = is_alone && label_column == id && (label.contains(' ') || label.starts_with(['#', '*', '(']));
    if !has_only_figures {
        is_just_total.then_some(Footer::IfLast)
    } else if is_just_total && label_column == id {
        Some(Footer::Anywhere)
    } else {
        (is_note || words(label).iter().chain(&id_words).any(is_total)).then_some(Footer::IfLast)
    }
}

/// The label's words, in lower case and without the punctuation around them.
fn words(label: &str) -> Vec<String> {
    let words = label.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase());
    words.filter(|word| !word.is_empty()).collect()
}
