//! One large catalog on three keepers: loading it, finding a small difference in it, and filling an empty keeper.

use std::{fmt, path::PathBuf, time::Instant};

use anyhow::Result;
use filbert_tests::process::Lab;
use serde::Serialize;
use tokio::runtime::Runtime;

use crate::keepers::{Keepers, records::ID_BYTES};

const MILLION: u64 = 1_000_000;
const DIFFERING: u64 = 1000;

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[arg(long, default_value_t = MILLION, value_parser = clap::value_parser!(u64).range(DIFFERING..))]
    records: u64,
    /// The size of a record, without its id
    #[arg(long, default_value_t = 100)]
    bytes: u64,
    /// Another build of `filbert`, to measure in the same way
    #[arg(long, value_name = "PROGRAM")]
    baseline: Option<PathBuf>,
}

#[derive(Serialize)]
pub(crate) struct Report {
    own: Figures,
    baseline: Option<Figures>,
}

#[derive(Serialize)]
struct Figures {
    /// Records a second, until all three have them.
    load_rate: f64,
    /// The same for the first million, and for the last.
    first_rate: f64,
    last_rate: f64,
    /// As multiples of the ids and records.
    on_disk: f64,
    written: f64,
    finding_bytes: u64,
    fill_seconds: f64,
    fill_puts: u64,
    /// The highest of any keeper.
    peak_in_load: u64,
    peak_in_fill: u64,
}

pub(crate) fn run(lab: &Lab, flags: &Flags) -> Result<Report> {
    let own = measure(lab, flags)?;
    Ok(Report { own, baseline: flags.baseline.as_ref().map(|it| measure(&lab.beside(it), flags)).transpose()? })
}

fn measure(lab: &Lab, &Flags { records, bytes, .. }: &Flags) -> Result<Figures> {
    let runtime = Runtime::new()?;
    let mut keepers = Keepers::start(lab, &runtime, 3)?;
    keepers.record_bytes = bytes;
    let began = Instant::now();
    let mut rates = Vec::new();
    while keepers.records < records {
        let (step_began, count) = (Instant::now(), MILLION.min(records - keepers.records));
        keepers.write(0, keepers.records..keepers.records + count, 0)?;
        keepers.records += count;
        keepers.converge()?;
        let rate = rates.push_mut(count as f64 / step_began.elapsed().as_secs_f64());
        eprintln!("{} records: {rate:.0} a second", keepers.records);
    }
    let load_rate = records as f64 / began.elapsed().as_secs_f64();
    let multiple = |figure: u64| figure as f64 / (records * (bytes + ID_BYTES)) as f64;
    let on_disk = multiple(keepers.bytes_on_disk(1)?);
    let written = multiple(keepers.bytes_written(1)?);
    let peak_in_load = peak_memory(&mut keepers)?;

    keepers.stop([2]);
    keepers.write(0, (0..DIFFERING).map(|index| index * (records / DIFFERING)), 1)?;
    keepers.converge()?;
    keepers.launch([2])?;
    let finding_bytes = keepers.converge()?[2].compare_bytes;

    keepers.wipe(2)?;
    let puts = |keepers: &Keepers<'_>| keepers.converge().map(|all| all.iter().map(|it| it.heal_puts).sum::<u64>());
    let puts_before = puts(&keepers)?;
    let began = Instant::now();
    keepers.launch([2])?;
    let fill_puts = puts(&keepers)? - puts_before;
    let fill_seconds = began.elapsed().as_secs_f64();
    keepers.check((0..DIFFERING).map(|index| index * (records / DIFFERING)), 1)?;
    Ok(Figures {
        load_rate,
        first_rate: rates[0],
        last_rate: rates[rates.len() - 1],
        on_disk,
        written,
        finding_bytes,
        fill_seconds,
        fill_puts,
        peak_in_load,
        peak_in_fill: peak_memory(&mut keepers)?,
    })
}

fn peak_memory(keepers: &mut Keepers<'_>) -> Result<u64> {
    (0..keepers.len()).try_fold(0, |peak, keeper| Ok(keepers.peak_memory(keeper)?.max(peak)))
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { load_rate, first_rate, last_rate, on_disk, written, fill_seconds, fill_puts, .. } = self;
        writeln!(f, "load: {load_rate:.0} a second; {first_rate:.0} in the first million, {last_rate:.0} in the last")?;
        writeln!(f, "disk: {on_disk:.2} times their bytes, and {written:.1} times written")?;
        writeln!(f, "finding {DIFFERING} stale ids: {} kB", self.finding_bytes / 1000)?;
        writeln!(f, "fill: {fill_seconds:.1} s, with {fill_puts} puts")?;
        let [load, fill] = [self.peak_in_load, self.peak_in_fill].map(|bytes| bytes / MILLION);
        writeln!(f, "peak memory: {load} MB by the end of the load, {fill} MB by the end of the fill")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.own)?;
        let Some(baseline) = &self.baseline else { return Ok(()) };
        let (load, fill) = (self.own.load_rate / baseline.load_rate, baseline.fill_seconds / self.own.fill_seconds);
        write!(f, "\nthe baseline\n{baseline}\nloading is {load:.1} times as fast, and filling {fill:.1} times")
    }
}

impl crate::Report for Report {
    fn verdict(&self) -> Result<()> {
        // The keepers' records were counted and sampled during the run, and speed is no promise.
        Ok(())
    }
}
