//! A bound on the functions that can multiply the length of a text, before the limit on memory could refuse it.

use std::sync::Arc;

use datafusion::{
    arrow::{compute::concat, datatypes::DataType},
    error::Result,
    logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature},
    scalar::ScalarValue,
};

use super::are_short;
use crate::error::misfit;

pub(super) const NAMES: [&str; 4] = ["replace", "regexp_replace", "concat_ws", "encode"];
/// For one batch of rows.
const MAX_BYTES: usize = 64 << 20;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Bounded(pub Arc<ScalarUDF>);

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(arguments)
    }

    fn should_evaluate_const(&self, arguments: &[&ScalarValue]) -> bool {
        are_short(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let longest = |row| {
            let first = length(call.args.first(), row)? + 1;
            Ok(first.saturating_mul(match self.name() {
                // Its separator follows each other argument.
                "concat_ws" => call.args.len(),
                "encode" => 2,
                // The third argument may be put in at any place of the first.
                _ => length(call.args.get(2), row)? + 1,
            }))
        };
        let longest = (0..call.number_rows).map(longest).collect::<Result<Vec<_>>>()?;
        if longest.iter().fold(0, |sum: usize, it| sum.saturating_add(*it)) <= MAX_BYTES {
            return self.0.invoke_with_args(call);
        }
        // Most texts grow far less than they might, so the rows are tried one at a time.
        let (mut results, mut made) = (Vec::new(), 0_usize);
        for (row, longest) in longest.into_iter().enumerate() {
            if made.saturating_add(longest) > MAX_BYTES {
                return Err(
                    misfit(format!("`{}` may make {} MiB of text at a time", self.name(), MAX_BYTES >> 20)).into()
                );
            }
            let args =
                call.args.iter().map(|it| value_at(it, row).map(ColumnarValue::Scalar)).collect::<Result<_>>()?;
            let result = self.0.invoke_with_args(ScalarFunctionArgs { args, number_rows: 1, ..call.clone() })?;
            made += length(Some(&result), 0)?;
            results.push(result.into_array(1)?);
        }
        Ok(ColumnarValue::Array(concat(&Vec::from_iter(results.iter().map(AsRef::as_ref)))?))
    }
}

fn value_at(values: &ColumnarValue, row: usize) -> Result<ScalarValue> {
    match values {
        ColumnarValue::Scalar(value) => Ok(value.clone()),
        ColumnarValue::Array(array) => ScalarValue::try_from_array(array, row),
    }
}

fn length(texts: Option<&ColumnarValue>, row: usize) -> Result<usize> {
    let length = |text: &ScalarValue| text.try_as_str().flatten().map_or(0, str::len);
    Ok(match texts {
        Some(ColumnarValue::Scalar(text)) => length(text),
        Some(texts) => length(&value_at(texts, row)?),
        None => 0,
    })
}
