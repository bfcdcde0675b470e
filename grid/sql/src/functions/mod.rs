//! The functions that Filbert adds to DataFusion's, and those that it takes away.

mod arithmetic;
mod json;
mod replacing;

use std::sync::Arc;

pub(crate) use arithmetic::Widening;
use datafusion::{
    arrow::{array::ArrayRef, datatypes::DataType},
    execution::{FunctionRegistry, SessionState},
    logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility},
};

use crate::error::{Result, misfit};

/// A short call of one of these can ask for gigabytes, before the limit on memory could refuse it.
const UNBOUNDED: [&str; 3] = ["repeat", "lpad", "rpad"];
const MAX_CONSTANT_GROWTH: usize = 64 << 10;

pub(crate) fn register(state: &mut SessionState) -> Result<()> {
    for name in UNBOUNDED {
        state.deregister_udf(name)?;
    }
    for name in replacing::NAMES {
        state.register_udf(Arc::new(replacing::Bounded(state.udf(name)?).into()))?;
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
        within_growth(self.name, call, |ScalarFunctionArgs { args, number_rows, .. }| {
            let arrays = args.into_iter().map(|it| it.into_array(number_rows)).collect::<Result<Vec<_>, _>>()?;
            Ok(ColumnarValue::Array((self.run)(&arrays, number_rows)?))
        })
    }
}

/// A function of constants is worked out while its statement is planned, where no meter sees what it makes.
fn within_growth(
    name: &str,
    call: ScalarFunctionArgs,
    run: impl FnOnce(ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue>,
) -> datafusion::error::Result<ColumnarValue> {
    let constant = |it: &ColumnarValue| if let ColumnarValue::Scalar(value) = it { Some(value.size()) } else { None };
    let given = call.args.iter().map(constant).sum::<Option<usize>>().filter(|_| call.number_rows == 1);
    let result = run(call)?;
    match given {
        Some(given) if replacing::length(Some(&result), 0)? > given + MAX_CONSTANT_GROWTH => {
            Err(misfit(format!("`{name}` may lengthen a constant by {} KiB", MAX_CONSTANT_GROWTH >> 10)).into())
        }
        _ => Ok(result),
    }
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
