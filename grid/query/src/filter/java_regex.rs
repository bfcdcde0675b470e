//! Rewrites the parts of Java's regular expressions that mean something else to the `regex` crate.
//!
//! Above all, Java's classes are ASCII unless the flag `U` is on, and it has no `--` or `~~` between sets.

const POSIX: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit",
    "Space",
];

pub(super) fn translate(text: &str) -> String {
    let mut translator = Translator { rest: text, ..Translator::default() };
    while let Some(next) = translator.next() {
        translator.take(next);
    }
    translator.source
}

#[derive(Default)]
struct Translator<'a> {
    rest: &'a str,
    source: String,
    is_unicode: bool,
    /// What `is_unicode` was outside each open group.
    groups: Vec<bool>,
    /// How many brackets are open.
    sets: usize,
    range: Range,
}

/// How far a range such as `a-z` has got, which decides what a `-` means.
#[derive(Clone, Copy, Default, PartialEq)]
enum Range {
    #[default]
    None,
    MayBegin,
    LacksEnd,
}

impl Translator<'_> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn take(&mut self, next: char) {
        let range = std::mem::take(&mut self.range);
        let mut is_character = false;
        match next {
            '\\' => is_character = self.escape(),
            '[' => {
                self.sets += 1;
                self.source.push(next);
                // These stand for themselves, or negate, only at the start.
                for first in ['^', ']'] {
                    if let Some(rest) = self.rest.strip_prefix(first) {
                        self.source.push(first);
                        self.rest = rest;
                    }
                }
            }
            ']' if self.sets > 0 => {
                self.sets -= 1;
                self.source.push(next);
            }
            '-' if self.sets > 0 && range == Range::MayBegin && !self.rest.starts_with([']', '[']) => {
                self.range = Range::LacksEnd;
                self.source.push(next);
            }
            _ if self.sets > 0 => {
                self.source.extend(matches!(next, '-' | '~').then_some('\\').into_iter().chain([next]));
                is_character = next != '&';
            }
            '(' => self.group(),
            ')' => {
                self.is_unicode = self.groups.pop().unwrap_or(self.is_unicode);
                self.source.push(next);
            }
            _ => self.source.push(next),
        }
        if is_character && range != Range::LacksEnd {
            self.range = Range::MayBegin;
        }
    }

    /// Takes the flag `U` out of a group's start, where it would swap greed.
    fn group(&mut self) {
        let flagged = self.rest.strip_prefix('?').and_then(|rest| {
            let (flags, rest) = rest.split_at(rest.find(|it: char| !it.is_ascii_alphabetic() && it != '-')?);
            Some((flags, rest)).filter(|_| flags.contains('U') && rest.starts_with([':', ')']))
        });
        let Some((flags, rest)) = flagged else {
            self.groups.push(self.is_unicode);
            return self.source.push('(');
        };
        let others = flags.replace('U', "");
        let others = others.trim_end_matches('-');
        let (end, rest) = rest.split_at(1);
        self.groups.extend((end == ":").then_some(self.is_unicode));
        if end == ":" || !others.is_empty() {
            self.source.push_str(&format!("(?{others}{end}"));
        }
        self.is_unicode = flags.split('-').next().is_some_and(|on| on.contains('U'));
        self.rest = rest;
    }

    /// Says whether the escape stands for one character.
    fn escape(&mut self) -> bool {
        let letter = self.next();
        let class = |name: &str| {
            let not = if letter.is_some_and(char::is_uppercase) { "^" } else { "" };
            format!("[[:{not}{}:]]", name.to_lowercase())
        };
        let braced = self.rest.strip_prefix('{').and_then(|text| text.split_once('}'));
        let translated = match letter {
            Some('d' | 'D') if !self.is_unicode => class("digit"),
            Some('s' | 'S') if !self.is_unicode => class("space"),
            Some('w' | 'W') if !self.is_unicode => class("word"),
            Some(letter @ ('p' | 'P')) if let Some((name, rest)) = braced => {
                self.rest = rest;
                if POSIX.contains(&name) && !self.is_unicode { class(name) } else { format!(r"\{letter}{{{name}}}") }
            }
            Some('Q') => {
                let quoted;
                (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                regex::escape(quoted)
            }
            Some(bracket @ ('<' | '>')) => bracket.into(),
            Some(other) => format!(r"\{other}"),
            None => r"\".into(),
        };
        self.source.push_str(&translated);
        // The digits of a code point follow, and the last of them completes the character.
        let digits = match letter {
            Some('x') if braced.is_none() => 2,
            Some('u') => 4,
            _ => 0,
        };
        (0..digits).for_each(|_| self.next().into_iter().for_each(|digit| self.source.push(digit)));
        !matches!(letter, Some('d' | 'D' | 's' | 'S' | 'w' | 'W' | 'p' | 'P'))
    }
}

#[cfg(test)]
#[test]
fn patterns_match_what_they_match_in_java() {
    let cases = [
        (r"\w+", "José", false),
        (r"(?U)\w+", "José", true),
        (r"(?iU)\p{Alpha}+", "José", true),
        (r"(?U:\w)\w", "éé", false),
        (r"((?U)\w)\w", "éa", true),
        (r"[a-z--]+", "a-b", true),
        (r"[+--]", ",", true),
        (r"[--/]", ".", true),
        (r"[\w-.]+", "a-.", true),
        (r"[a~~b]", "~", true),
        (r"[\x41-\x43-]+", "B-", true),
        (r"[a-z&&[^b]]", "b", false),
    ];
    for (pattern, text, fits) in cases {
        let regex = regex::Regex::new(&format!("^(?:{})$", translate(pattern))).unwrap();
        assert_eq!(regex.is_match(text), fits, "{pattern}");
    }
}
