//! The function that returns its argument, and reserves memory for it until its plan is dropped.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray},
        compute::{self, kernels::length::length},
        datatypes::{DataType, FieldRef, Int64Type},
    },
    error::Result,
    execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation},
    logical_expr::{
        ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    },
};
use parking_lot::Mutex;

/// What a meter reserves.
#[derive(Debug)]
pub(super) enum Charge {
    LastBatch,
    AllBatches,
    /// The longest value so far, for each row of the batch.
    LongestInEachRow,
    /// It is a column of one side of a join.
    Joined {
        load: Arc<JoinLoad>,
        side: usize,
        counts_rows: bool,
        counts_bytes: bool,
    },
}

/// What one batch of a join's result can take, judging by the rows that have gone in.
#[derive(Debug)]
pub(super) struct JoinLoad {
    batch_rows: usize,
    sides: Mutex<[Side; 2]>,
    memory: MemoryReservation,
}

#[derive(Debug, Default)]
struct Side {
    rows: usize,
    bytes: usize,
    /// The sum of each column's longest value.
    widest_row: usize,
}

#[derive(Debug)]
struct Meter {
    charge: Charge,
    longest: AtomicUsize,
    memory: MemoryReservation,
    signature: Signature,
}

pub(super) fn on(expr: Expr, charge: Charge, pool: &Arc<dyn MemoryPool>) -> Expr {
    let (memory, signature) = (MemoryConsumer::new("values").register(pool), Signature::any(1, Volatility::Volatile));
    ScalarUDF::from(Meter { charge, longest: AtomicUsize::new(0), memory, signature }).call(vec![expr])
}

impl JoinLoad {
    pub(super) fn new(pool: &Arc<dyn MemoryPool>, batch_rows: usize, rows: [usize; 2]) -> Arc<Self> {
        let sides = rows.map(|rows| Side { rows, ..Side::default() }).into();
        Arc::new(Self { batch_rows, sides, memory: MemoryConsumer::new("joined values").register(pool) })
    }

    fn add(&self, side: usize, more: &Side) -> Result<()> {
        let sides = &mut *self.sides.lock();
        sides[side].rows += more.rows;
        sides[side].bytes += more.bytes;
        sides[side].widest_row += more.widest_row;
        // A row is repeated at most once for each row of the other side.
        let repeated =
            |own: &Side, other: &Side| own.bytes.saturating_mul(other.rows).min(own.widest_row * self.batch_rows);
        self.memory.try_resize(repeated(&sides[0], &sides[1]) + repeated(&sides[1], &sides[0]))
    }
}

impl ScalarUDFImpl for Meter {
    fn name(&self) -> &str {
        "metered"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        Ok(call.arg_fields[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = call.args.swap_remove(0);
        let (total, longest) = match &values {
            ColumnarValue::Scalar(value) => {
                sizes_in(&value.to_array()?).map(|(one, _)| (one * call.number_rows, one))?
            }
            ColumnarValue::Array(array) => sizes_in(array)?,
        };
        let longest_before = self.longest.fetch_max(longest, Relaxed);
        match self.charge {
            Charge::LastBatch => self.memory.try_resize(total),
            Charge::AllBatches => self.memory.try_grow(total),
            Charge::LongestInEachRow => self.memory.try_resize(longest.max(longest_before) * call.number_rows),
            Charge::Joined { ref load, side, counts_rows, counts_bytes } => {
                let rows = if counts_rows { call.number_rows } else { 0 };
                let (bytes, widest_row) =
                    if counts_bytes { (total, longest.saturating_sub(longest_before)) } else { (0, 0) };
                load.add(side, &Side { rows, bytes, widest_row })
            }
        }?;
        Ok(values)
    }
}

/// The bytes of all values, and of the longest. Values that share their bytes each count.
fn sizes_in(array: &ArrayRef) -> Result<(usize, usize)> {
    if !array.data_type().is_string() && !array.data_type().is_binary() {
        let total = array.to_data().get_slice_memory_size()?;
        return Ok((total, total / array.len().max(1)));
    }
    let lengths = compute::cast(&length(array)?, &DataType::Int64)?;
    let lengths = lengths.as_primitive::<Int64Type>();
    let [total, longest] = [compute::sum(lengths), compute::max(lengths)].map(|it| it.unwrap_or(0) as usize);
    Ok((total + array.len() * size_of::<u32>(), longest))
}

impl PartialEq for Meter {
    fn eq(&self, other: &Self) -> bool {
        self.memory.consumer() == other.memory.consumer()
    }
}

impl Eq for Meter {}

impl std::hash::Hash for Meter {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.memory.consumer().hash(state);
    }
}
