//! Projections, which make one result from the attributes of each matching row.

use filbert_protocol::{Data, Error, ObjectWriter, Projection, Result, type_id};

use crate::{
    Row, Schemas,
    read::{Node, Path, write_entry},
};

/// A compiled [`Projection`].
#[derive(Debug)]
pub(crate) enum Projector {
    Single(Path),
    Multi(Vec<Path>),
    Identity,
}

impl Projector {
    pub(crate) fn compile(projection: &Data) -> Result<Self> {
        let path = |text: &String| match Path::parse(text)? {
            path if path.has_any() => Err(Error::invalid("a projection's path cannot have `[any]`")),
            path => Ok(path),
        };
        match Projection::from_data(projection)? {
            Projection::Single(text) => path(&text).map(Self::Single),
            Projection::Multi(texts) => texts.iter().map(path).collect::<Result<_>>().map(Self::Multi),
            Projection::Identity => Ok(Self::Identity),
        }
    }

    pub(crate) fn apply(&self, row: Row<'_>, schemas: &Schemas) -> Result<Option<Data>> {
        let result = match self {
            Self::Single(path) => attribute(path, row, schemas)?.into_data()?,
            Self::Multi(paths) => {
                let mut writer = ObjectWriter::new(type_id::ARRAY);
                writer.count(paths.len());
                paths.iter().try_for_each(|path| attribute(path, row, schemas)?.write(&mut writer))?;
                writer.finish()
            }
            Self::Identity => write_entry(row)?,
        };
        Ok((result.type_id() != Some(type_id::NULL)).then_some(result))
    }
}

fn attribute<'a>(path: &Path, row: Row<'a>, schemas: &'a Schemas) -> Result<Node<'a>> {
    if path.is_whole() {
        return path.object(row).map(Node::Whole);
    }
    let mut found = Node::Absent;
    path.any(row, schemas, &mut |node| {
        found = node;
        Ok(true)
    })?;
    Ok(found)
}
