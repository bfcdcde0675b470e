//! The functions that Filbert adds to DataFusion's, and those that it takes away.

mod arithmetic;
mod growing;
mod json;

use std::sync::Arc;

pub(crate) use arithmetic::Widening;
use datafusion::{
    arrow::{array::ArrayRef, datatypes::DataType},
    execution::{FunctionRegistry, SessionState},
    logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility},
    scalar::ScalarValue,
};

use crate::error::Result;

/// A short call of one of these can ask for gigabytes, before the limit on memory could refuse it.
const UNBOUNDED: [&str; 3] = ["repeat", "lpad", "rpad"];
const MAX_FOLDED_BYTES: usize = 512;

pub(crate) fn register(state: &mut SessionState) -> Result<()> {
    for name in UNBOUNDED {
        state.deregister_udf(name)?;
    }
    for name in growing::NAMES {
        state.register_udf(Arc::new(growing::Bounded(state.udf(name)?).into()))?;
    }
    for function in json::all().into_iter().chain(arithmetic::all()) {
        state.register_udf(function)?;
    }
    Ok(())
}

/// A function of any arguments, which it gets as arrays with their length.
#[derive(Debug)]
struct Function {
    name: &'static str,
    result: DataType,
    signature: Signature,
    run: fn(&[ArrayRef], usize) -> Result<ArrayRef>,
}

fn function(name: &'static str, result: DataType, run: fn(&[ArrayRef], usize) -> Result<ArrayRef>) -> Arc<ScalarUDF> {
    let signature = Signature::one_of(vec![TypeSignature::VariadicAny, TypeSignature::Nullary], Volatility::Immutable);
    Arc::new(Function { name, result, signature, run }.into())
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        let arrays = call.args.into_iter().map(|it| it.into_array(call.number_rows)).collect::<Result<Vec<_>, _>>()?;
        Ok(ColumnarValue::Array((self.run)(&arrays, call.number_rows)?))
    }

    fn should_evaluate_const(&self, arguments: &[&ScalarValue]) -> bool {
        are_short(arguments)
    }
}

/// A function of constants may be worked out while its statement is planned, where the limit on memory does not see it.
fn are_short(constants: &[&ScalarValue]) -> bool {
    constants.iter().map(|it| it.size()).sum::<usize>() <= MAX_FOLDED_BYTES
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl std::hash::Hash for Function {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
