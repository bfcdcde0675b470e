//! The engine that a member is given, with the threads and the memory that all its statements share.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use datafusion::{
    execution::{
        FunctionRegistry, SessionStateBuilder,
        disk_manager::{DiskManagerBuilder, DiskManagerMode},
        memory_pool::GreedyMemoryPool,
        runtime_env::RuntimeEnvBuilder,
    },
    prelude::SessionConfig,
};
use filbert::sql::{Engine, Outcome, Signature, Tables};
use filbert_protocol::{Data, Error, SqlStatement};
use futures_util::future::BoxFuture;
use tokio::runtime::{self, Runtime};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    cells::Types,
    context::{Context, States},
    error::{Failure, Result, broke_off},
    functions::{self, Widening},
    lookup::Lookups,
    scan, statement,
    table::{CATALOG, Directory, SCHEMA},
};

/// How much less the system should favour SQL's threads than the member's others.
const NICENESS: i32 = 10;
/// Plans are trees, which are copied and dropped by recursion. Only what a statement touches of this takes memory.
const STACK_BYTES: usize = 256 << 20;

/// Filbert's SQL engine. It takes no thread and no memory until its first statement.
#[derive(Default)]
pub struct DataFusion {
    started: OnceLock<Result<Started, Error>>,
    directory: Arc<Directory>,
    lookups: Arc<Lookups>,
}

struct Started {
    /// Statements have threads of their own, so that they never hold up a get or a heartbeat.
    runtime: Option<Runtime>,
    states: Arc<States>,
}

impl Engine for DataFusion {
    fn execute(self: Arc<Self>, tables: Tables, statement: SqlStatement) -> BoxFuture<'static, Result<Outcome, Error>> {
        Box::pin(async move {
            if let Some(outcome) = self.lookups.try_to_answer(&self.directory, &tables, &statement).await? {
                return Ok(outcome);
            }
            let lookups = self.lookups.clone();
            self.run(tables, |context| statement::execute(context, lookups, statement)).await
        })
    }

    fn describe(self: Arc<Self>, tables: Tables, text: String) -> BoxFuture<'static, Result<Signature, Error>> {
        Box::pin(self.run(tables, |context| statement::describe(context, text)))
    }

    fn run_fragment(self: Arc<Self>, tables: Tables, fragment: Data) -> BoxFuture<'static, Result<Data, Error>> {
        Box::pin(self.run(tables, |context| scan::run_fragment(context, fragment)))
    }
}

impl DataFusion {
    /// Does some work on the engine's own threads.
    async fn run<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        self: Arc<Self>,
        tables: Tables,
        work: impl FnOnce(Context) -> F,
    ) -> Result<T, Error> {
        let Started { runtime, states } =
            self.started.get_or_init(|| Ok(start(tables.memory_limit())?)).as_ref().map_err(Clone::clone)?;
        let work = work(Context { directory: self.directory.clone(), states: states.clone(), tables });
        let task = runtime.as_ref().ok_or_else(broke_off)?.spawn(work);
        Ok(AbortOnDropHandle::new(task).await.map_err(|_| broke_off())??)
    }
}

fn start(memory: usize) -> Result<Started> {
    let runtime = runtime::Builder::new_multi_thread()
        .thread_name("filbert-sql")
        .thread_stack_size(STACK_BYTES)
        .thread_keep_alive(Duration::from_secs(1))
        .on_thread_start(yield_to_other_threads)
        .enable_time()
        .build()
        .map_err(|error| Failure(Error::unavailable(format!("cannot start SQL's threads: {error}"))))?;
    // Nothing spills, so no statement ever writes a file.
    let no_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let environment = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(GreedyMemoryPool::new(memory)))
        .with_disk_manager_builder(no_disk)
        .build_arc()?;
    let config = SessionConfig::new()
        .with_create_default_catalog_and_schema(false)
        .with_default_catalog_and_schema(CATALOG, SCHEMA)
        // The members are what works in parallel.
        .with_target_partitions(1)
        .set_bool("datafusion.execution.enable_recursive_ctes", false)
        .set_bool("datafusion.sql_parser.enable_ident_normalization", false)
        .set_bool("datafusion.sql_parser.map_string_types_to_utf8view", false)
        .set_bool("datafusion.sql_parser.parse_float_as_decimal", true)
        .set_str("datafusion.sql_parser.default_null_ordering", "nulls_min");
    let mut running = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(environment)
        .with_default_features()
        .with_type_planner(Arc::new(Types))
        .build();
    functions::register(&mut running)?;
    let mut planning = running.clone();
    planning.register_function_rewrite(Arc::new(Widening))?;
    Ok(Started { runtime: Some(runtime), states: Arc::new(States { planning, running }) })
}

/// Only Linux gives each thread a niceness of its own.
fn yield_to_other_threads() {
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(NICENESS);
    }
}

impl Drop for Started {
    /// The last holder may be a task, in which a runtime must not be waited for.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
