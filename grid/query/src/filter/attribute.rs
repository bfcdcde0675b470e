//! The leaves of a predicate: tests of one attribute against literals or a pattern.

use std::sync::OnceLock;

use filbert_protocol::{Data, Error, Result, type_id::JAVA};

use super::pattern::Pattern;
use crate::{
    error::{excerpt, type_mismatch},
    read::{Object, Path, java},
    scalar::{Class, Scalar},
};

/// What a predicate asks of one attribute.
#[derive(Debug)]
pub(crate) enum Test {
    Order {
        less: bool,
        or_equal: bool,
        bound: Literals,
    },
    /// The lower bound, then the upper.
    Between(Literals),
    /// Equality is a list of one value.
    In(Literals),
    Fits(Pattern),
}

/// The values in a predicate. Rows differ in type, so these are converted once for each class met.
#[derive(Debug)]
pub(crate) struct Literals {
    given: Vec<Scalar<'static>>,
    /// Whether the converted values are sorted, for a binary search.
    sort: bool,
    converted: [OnceLock<Option<Box<[Scalar<'static>]>>>; Class::ALL.len()],
}

impl Literals {
    pub(super) fn new(values: &[Option<Data>], sort: bool) -> Result<Self> {
        let read = |value: &Option<Data>| match value {
            None => Ok(Scalar::Null),
            Some(object) if object.type_id() == Some(JAVA) => {
                java::literal(Object::of(object.packed())?.body).map(Scalar::into_owned)
            }
            Some(value) => Scalar::from_data(value).map(Scalar::into_owned),
        };
        Ok(Self { given: values.iter().map(read).collect::<Result<_>>()?, sort, converted: Default::default() })
    }

    pub(crate) fn len(&self) -> usize {
        self.given.len()
    }

    /// The literals converted to this class. `None` if any of them cannot be.
    #[inline]
    pub(crate) fn for_class(&self, class: Class) -> Option<&[Scalar<'static>]> {
        let convert = || {
            let mut converted: Box<[_]> = self.given.iter().map(|given| given.convert(class)).collect::<Option<_>>()?;
            if self.sort {
                converted.sort_by(|a, b| a.order(b));
            }
            Some(converted)
        };
        self.converted[class as usize].get_or_init(convert).as_deref()
    }

    #[inline]
    fn against(&self, value: &Scalar<'_>, path: &Path) -> Result<&[Scalar<'static>]> {
        self.for_class(value.class()).ok_or_else(|| self.inconvertible(value.class(), path))
    }

    #[cold]
    fn inconvertible(&self, class: Class, path: &Path) -> Error {
        let given = self.given.iter().find(|given| given.convert(class).is_none()).unwrap_or(&Scalar::Null).to_string();
        let error =
            Error::invalid(format!("`{}` is {}, and `{}` is not", excerpt(&path.text), class.name(), excerpt(&given)));
        // Java knows more spellings of a date.
        if class == Class::Instant { error.for_want_of_code() } else { error }
    }
}

impl Test {
    #[inline]
    pub(super) fn passes(&self, value: &Scalar<'_>, path: &Path) -> Result<bool> {
        let unlike = |other: Class| {
            let path = excerpt(&path.text);
            let class = value.class().name();
            let other = other.name();
            type_mismatch(format!("`{path}` is {class}, and cannot be compared with {other}"))
        };
        // Null is in no order with anything.
        let order = |literal: &Scalar<'_>| match (value.class(), literal.class()) {
            (Class::Null, _) | (_, Class::Null) => Ok(None),
            (class, other) if class == other => Ok(Some(value.order(literal))),
            (_, other) => Err(unlike(other)),
        };
        Ok(match self {
            Self::Order { less, or_equal, bound } => order(&bound.against(value, path)?[0])?
                .is_some_and(|order| if order.is_eq() { *or_equal } else { order.is_lt() == *less }),
            Self::Between(literals) => {
                let bounds = literals.against(value, path)?;
                order(&bounds[0])?.zip(order(&bounds[1])?).is_some_and(|(low, high)| low.is_ge() && high.is_le())
            }
            Self::In(literals) => literals.against(value, path)?.binary_search_by(|it| it.order(value)).is_ok(),
            Self::Fits(pattern) => match value {
                Scalar::Text(text) => pattern.fits(text),
                Scalar::Null => false,
                _ => return Err(unlike(Class::Text)),
            },
        })
    }
}
