//! SQL, which the binary has only with the feature `sql`. `tests/sql/run` builds that, and runs these.

mod postgres;
mod queries;
mod writes;

use filbert::{Client, Result, Statement};
use filbert_tests::process::Lab;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

const PEOPLE: i32 = 600;
const CITIES: [&str; 3] = ["Bergen", "Lima", "Oslo"];

fn lab() -> Lab {
    Lab::shared(std::env::var_os("FILBERT").expect("FILBERT names a binary with SQL, as tests/sql/run sets it"))
}

/// Person `n` is `n % 50` years old, and lives in city `n % 3`.
async fn add_people(client: &Client) -> Result<()> {
    let person = |n: i32| json!({ "name": format!("p{n}"), "age": n % 50, "city": CITIES[n as usize % 3] });
    client.map::<i32, Value>("people").put_all((0..PEOPLE).map(|n| (n, person(n)))).await
}

/// Each row as its cells with `|` between them.
async fn rows(statement: Statement) -> Result<Vec<String>> {
    let text = |row: filbert::Row| {
        let cells = row.cells().iter().map(|cell| cell.as_ref().map_or("NULL".into(), |it| it.to_sql_text().unwrap()));
        Vec::from_iter(cells).join("|")
    };
    statement.run().await?.map_ok(text).try_collect().await
}

async fn changed(statement: Statement) -> Result<u64> {
    Ok(statement.run().await?.changed().unwrap())
}

async fn failure(statement: Statement) -> String {
    rows(statement).await.unwrap_err().to_string()
}
