//! Finds which columns of a table hold numbers. Stored as text, `9` would be above `1000` in a query.
//!
//! Apart from guarded cells, a whole column is numbers or is text, so that the postcodes 02134 and 90210 stay alike. A
//! number keeps its digits.

use super::guard::GUARD;

/// A longer run of digits is an identifier, which neither an `i64` nor a `double` would hold.
const MAX_WHOLE_DIGITS: usize = 18;
/// How statistics programs, spreadsheets and databases write that a number is missing.
const MISSING: [&str; 8] = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "NULL", "\\N"];

/// What has been seen of one column.
#[derive(Clone, Default)]
pub(super) struct ColumnStats {
    numbers: u64,
    /// How many cells are like `1,5` or `1 000`, which mean different things to different people.
    doubtful: u64,
    words: u64,
    has_codes: bool,
    /// The first number such as `2.500`, whose point may separate thousands.
    first_like_thousands: Option<Example>,
    /// Whether some number has a point that can only be a decimal point.
    has_fractions: bool,
    /// The first cell that is not a number.
    first_other: Option<Example>,
}

/// A cell to quote in a message.
#[derive(Clone)]
pub(super) struct Example {
    pub(super) line: u64,
    pub(super) cell: String,
}

impl ColumnStats {
    pub(super) fn note(&mut self, cell: &str, line: u64, has_decimal_commas: bool) {
        let cell = cell.trim();
        // A guarded cell is text by itself, and says nothing about the rest of its column.
        if MISSING.contains(&cell) || cell.starts_with(GUARD) {
            return;
        }
        if as_json(cell, has_decimal_commas).is_some() {
            self.numbers += 1;
            if is_grouped_by_points(cell) {
                self.first_like_thousands.get_or_insert_with(|| Example { line, cell: cell.into() });
            } else {
                self.has_fractions |= cell.contains('.');
            }
            return;
        }
        let digits = cell.trim_start_matches(['-', '−', '+', '$', '€', '£']).trim_end_matches(['%', '€', ' ']);
        let is_grouped = digits.chars().all(|c| c.is_ascii_digit() || ".,' \u{a0}\u{202f}".contains(c));
        // A date has two dots, and an address three.
        let is_numeric = is_grouped && digits.contains(|c: char| c.is_ascii_digit()) && digits.matches('.').count() < 2;
        self.has_codes |= cell.bytes().all(|byte| byte.is_ascii_digit());
        *if is_numeric { &mut self.doubtful } else { &mut self.words } += 1;
        self.first_other.get_or_insert_with(|| Example { line, cell: format!("{cell:.40}") });
    }

    pub(super) fn is_numeric(&self) -> bool {
        self.numbers > 0 && self.first_other.is_none()
    }

    /// A number whose point means one thing in English and another in German, if no other cell settles which.
    pub(super) fn unclear_point(&self) -> Option<&Example> {
        self.first_like_thousands.as_ref().filter(|_| self.is_numeric() && !self.has_fractions)
    }

    /// Why the column is text, if a person would take it for numbers.
    pub(super) fn why_text(&self) -> Option<String> {
        let Example { line, cell } = self.first_other.as_ref()?;
        let advice = if as_json(cell, true).is_some() { " (--decimal-comma reads that as a fraction)" } else { "" };
        (self.numbers + self.doubtful >= self.words && !self.has_codes)
            .then(|| format!("line {line} has `{cell}`{advice}"))
    }
}

/// Whether this cell makes its column text, if it has no guard.
pub(super) fn is_word(cell: &str) -> bool {
    !MISSING.contains(&cell.trim()) && as_json(cell, false).is_none()
}

/// Whether the points could separate thousands, as in `2.500` and `1.200.000`.
fn is_grouped_by_points(number: &str) -> bool {
    let Some((first, others)) = number.trim_start_matches('-').split_once('.') else { return false };
    let is_group = |group: &str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&first.len()) && !first.starts_with('0') && others.split('.').all(is_group)
}

/// The cell as a JSON number, if it is a number. `007`, `+47` and `12E3` are codes, and not numbers.
pub(super) fn as_json(cell: &str, has_decimal_commas: bool) -> Option<String> {
    let cell = cell.trim();
    let (mantissa, exponent) = cell.split_at(cell.find(['e', 'E']).unwrap_or(cell.len()));
    let unsigned = mantissa.strip_prefix('-').unwrap_or(mantissa);
    let sign = &mantissa[..mantissa.len() - unsigned.len()];
    let are_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = match unsigned.split_once(if has_decimal_commas { ',' } else { '.' }) {
        Some((whole, fraction)) if are_digits(fraction) => {
            (if whole.is_empty() { "0" } else { whole }, format!(".{fraction}"))
        }
        Some(_) => return None,
        None => (unsigned, String::new()),
    };
    let whole = &if has_decimal_commas && is_grouped_by_points(whole) { whole.replace('.', "") } else { whole.into() };
    let is_whole = are_digits(whole) && whole.len() <= MAX_WHOLE_DIGITS && (whole == "0" || !whole.starts_with('0'));
    let is_exponent = exponent.get(1..).is_none_or(|power| match power.strip_prefix(['+', '-']) {
        Some(power) => are_digits(power),
        None => are_digits(power) && !fraction.is_empty(),
    });
    let number = format!("{sign}{whole}{fraction}{exponent}");
    (is_whole && is_exponent && number.parse().is_ok_and(f64::is_finite)).then_some(number)
}
