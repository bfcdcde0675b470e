//! A compiled query, and the steps by which members run it.
//!
//! A member calls [`Plan::begin`], and then [`Plan::add`] for each of its rows that [matches](Plan::matches). The
//! member that was asked [merges](Plan::merge) all the partial results, and [finishes](Plan::finish) the answer.

use filbert_protocol::{Data, Error, Found, IndexSpec, Paging, PartitionId, Query, Result, Select};
use serde::{Deserialize, Serialize};

use crate::{
    Filter, Probe, Row, Schemas,
    error::foreign_partial,
    filter::Rule,
    gather::{Accumulator, Aggregate, Page, Pager, Projector},
};

/// A query that is ready to run.
#[derive(Debug)]
pub struct Plan {
    filter: Filter,
    output: Output,
}

#[derive(Debug)]
enum Output {
    Keys,
    Values,
    Entries,
    Project(Projector),
    Aggregate(Aggregate),
    Page(Pager),
}

/// What a [`Plan`] has made of some of the rows that match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partial(Gathered);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Gathered {
    Values(Vec<Data>),
    Entries(Vec<(Data, Data)>),
    Projected(Vec<Option<Data>>),
    Accumulator(Accumulator),
    Page(Page),
}

impl Partial {
    /// About how much memory the rows take. A small aggregate or page counts as nothing, since it shrinks as it is merged.
    pub fn size(&self) -> usize {
        const SMALL: usize = 4 << 10;
        match &self.0 {
            Gathered::Values(values) => values.iter().map(Data::size_in_list).sum(),
            Gathered::Entries(all) => all.iter().map(|(key, value)| key.size_in_list() + value.size_in_list()).sum(),
            Gathered::Projected(parts) => parts.iter().flatten().map(Data::size_in_list).sum(),
            Gathered::Accumulator(accumulator) => accumulator.size().saturating_sub(SMALL),
            Gathered::Page(page) => page.size().saturating_sub(SMALL),
        }
    }
}

impl Plan {
    /// Compiles a query.
    ///
    /// # Errors
    /// It is malformed, past a limit, or needs Java.
    pub fn compile(query: &Query) -> Result<Self> {
        let paging = query.paging.as_deref();
        let predicate = paging.and_then(|paging| paging.predicate.as_ref()).or(query.filter.as_ref());
        let everything = Filter { rule: Rule::TRUE, partitions: None };
        let mut filter = predicate.map_or(Ok(everything), Filter::compile)?;
        filter.rule = filter.rule.push_down_nots();
        if let Some(keys) = paging.map(|paging| &paging.partition_keys).filter(|keys| !keys.is_empty()) {
            let admitted = keys.iter().map(PartitionId::of).filter(|&partition| filter.admits(partition));
            filter.partitions = Some(admitted.collect());
        }
        let output = match (&query.select, paging) {
            (_, Some(Paging { comparator: Some(_), .. })) => {
                let why = "a paging comparator is Java code";
                return Err(Error::unsupported(why).for_want_of_code());
            }
            (select, Some(paging)) => Output::Page(Pager::new(select, paging)?),
            (Select::Keys, None) => Output::Keys,
            (Select::Values, None) => Output::Values,
            (Select::Entries, None) => Output::Entries,
            (Select::Aggregate(aggregator), None) => Output::Aggregate(Aggregate::compile(aggregator)?),
            (Select::Project(projection), None) => Output::Project(Projector::compile(projection)?),
        };
        Ok(Self { filter, output })
    }

    /// Whether this partition is to be searched at all.
    pub fn admits(&self, partition: PartitionId) -> bool {
        self.filter.admits(partition)
    }

    /// Whether this row, of a partition that the plan [admits](Self::admits), is wanted.
    ///
    /// # Errors
    /// The row cannot be read, or has an attribute that the predicate cannot be applied to.
    #[inline]
    pub fn matches(&self, row: Row<'_>, schemas: &Schemas) -> Result<bool> {
        self.filter.rule.holds(row, schemas)
    }

    /// Which of these indexes narrows the search most, and what to ask of it.
    pub fn probe(&self, indexes: &[IndexSpec]) -> Option<(usize, Probe)> {
        Probe::best(&self.filter.rule, indexes)
    }

    /// The partial result of no rows.
    pub fn begin(&self) -> Partial {
        Partial(match &self.output {
            Output::Keys | Output::Values => Gathered::Values(Vec::new()),
            Output::Entries => Gathered::Entries(Vec::new()),
            Output::Project(_) => Gathered::Projected(Vec::new()),
            Output::Aggregate(aggregate) => Gathered::Accumulator(aggregate.begin()),
            Output::Page(_) => Gathered::Page(Page::default()),
        })
    }

    /// Adds a row that matched.
    ///
    /// # Errors
    /// The row does not have what is to be aggregated, projected or sorted by.
    pub fn add(&self, partial: &mut Partial, key: Data, value: Data, schemas: &Schemas) -> Result<()> {
        match (&self.output, &mut partial.0) {
            (Output::Keys, Gathered::Values(keys)) => keys.push(key),
            (Output::Values, Gathered::Values(values)) => values.push(value),
            (Output::Entries, Gathered::Entries(entries)) => entries.push((key, value)),
            (Output::Project(projector), Gathered::Projected(results)) => {
                results.push(projector.apply(Row::new(&key, &value), schemas)?);
            }
            (Output::Aggregate(aggregate), Gathered::Accumulator(accumulator)) => {
                aggregate.add(accumulator, &key, &value, schemas)?
            }
            (Output::Page(pager), Gathered::Page(page)) => pager.add(page, (key, value))?,
            _ => return Err(foreign_partial()),
        }
        Ok(())
    }

    /// Adds the partial result of other rows.
    ///
    /// # Errors
    /// The two hold values that cannot be compared.
    pub fn merge(&self, partial: &mut Partial, other: Partial, _schemas: &Schemas) -> Result<()> {
        match (&self.output, &mut partial.0, other.0) {
            (_, Gathered::Values(values), Gathered::Values(more)) => values.extend(more),
            (_, Gathered::Entries(entries), Gathered::Entries(more)) => entries.extend(more),
            (_, Gathered::Projected(results), Gathered::Projected(more)) => results.extend(more),
            (Output::Aggregate(aggregate), Gathered::Accumulator(accumulator), Gathered::Accumulator(more)) => {
                aggregate.merge(accumulator, more)?;
            }
            (Output::Page(pager), Gathered::Page(page), Gathered::Page(more)) => pager.merge(page, more)?,
            _ => return Err(foreign_partial()),
        }
        Ok(())
    }

    /// The answer, once every row that matches has been added.
    ///
    /// # Errors
    /// An entry of the result is malformed.
    pub fn finish(&self, partial: Partial, _schemas: &Schemas) -> Result<Found> {
        match (&self.output, partial.0) {
            (_, Gathered::Values(values)) => Ok(Found::Values(values)),
            (_, Gathered::Entries(entries)) => Ok(Found::Entries(entries)),
            (_, Gathered::Projected(results)) => Ok(Found::Projected(results)),
            (Output::Aggregate(aggregate), Gathered::Accumulator(accumulator)) => {
                aggregate.finish(accumulator).map(Found::Aggregate)
            }
            (Output::Page(pager), Gathered::Page(page)) => pager.finish(page),
            _ => Err(foreign_partial()),
        }
    }
}
