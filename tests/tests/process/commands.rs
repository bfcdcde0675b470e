//! What the client commands print. Scripts depend on it.

use filbert_tests::process::{Member, wait_until};
use serde_json::{Value, json};

use crate::{export_of, lab};

#[test]
fn status_and_member_list() {
    let lab = lab();
    let member = crate::ready(&lab, &["--set", "memory.max=1GB", "--set", "persistence=none"]);
    let (address, id) = (member.address(), wait_until("safety", || member.status(), |status| status.safe).member);

    let status: Value = lab.run(&["--json", "status", "--connect", &address]).json();
    assert_eq!(
        (&status["members"][0]["id"], &status["members"][0]["address"]),
        (&json!(id.to_string()), &json!(address))
    );
    assert_eq!(status["safe"], true);
    let listed: Value = member.run(&["member", "list", "--json"]).json();
    assert_eq!(listed, json!({ "members": status["members"], "absent": [], "gone": [] }));

    let table = format!(
        "ID                ADDRESS          STATE  ROLE    DURABLE  ZONE  RELEASE  PRIMARIES  BACKUPS  PENDING  NAME\n\
         {id}  {address}  live   leader  yes      -     {:7}  271        0        0        -\n",
        env!("CARGO_PKG_VERSION")
    );
    assert_eq!(member.run(&["member", "list"]).success(), table);
    let summary = "cluster dev: 1 member, safe\n\
         can take no failure\n\
         partitions: 0 moving, 0 short of copies, 0 lost\n\
         this member: 0 B of 1.0 GB stored, 1 connection\n\
         warning: automatic failover needs three members, and this cluster has 1\n";
    assert_eq!(member.run(&["status"]).success(), format!("{summary}\n{table}"));
}

#[test]
fn map_commands() {
    let member = Member::alone(&lab());
    let map = |args: &[&str]| member.run(&[&["map"], args].concat());
    assert_eq!(map(&["put", "m", "ada", "say \"3\""]).success(), "");
    assert_eq!(map(&["put", "m", "debt", "-5", "--json"]).success(), "{\"stored\":true}\n");
    assert_eq!(map(&["get", "m", "ada"]).success(), "say \"3\"\n");
    assert_eq!(map(&["get", "m", "debt", "--json"]).success(), "\"-5\"\n");
    assert_eq!(map(&["size", "m"]).success(), "2\n");
    assert_eq!(map(&["remove", "m", "ada", "--json"]).success(), "{\"removed\":true}\n");
    assert_eq!(map(&["remove", "m", "ada", "--json"]).success(), "{\"removed\":false}\n");
    map(&["get", "m", "ada"]).with_code(3).fails_with("map `m` has no key `ada`");
    map(&["get", "m", "two\nlines"]).fails_with("has no key `two\\nlines`");
}

#[tokio::test]
async fn map_commands_share_values_with_the_sdk() -> filbert::Result<()> {
    let member = Member::alone(&lab());
    let client = filbert::connect(member.address()).await?;
    member.run(&["map", "put", "m", "text", "7"]).success();
    client.map::<String, i64>("m").set("number", &7).await?;
    client.map::<String, Value>("m").set("cart", &json!({ "items": [1] })).await?;
    assert_eq!(client.map::<String, Value>("m").get("text").await?, Some(json!("7")));
    assert_eq!(member.run(&["map", "get", "m", "number", "--json"]).success(), "7\n");
    assert_eq!(member.run(&["map", "get", "m", "cart"]).success(), "{\"items\":[1]}\n");
    Ok(())
}

#[test]
fn catalog_commands() {
    let member = Member::alone(&lab());
    let catalog = |args: &[&str]| member.run(&[&["catalog"], args].concat());
    let record = "{\"z\": 123456789012345678901234567890,\n\"a\": \"x\\ny\"}";
    assert_eq!(catalog(&["put", "c", "b", record]).success(), "local\n");
    assert_eq!(catalog(&["put", "c", "a", "not JSON", "--json"]).success(), "{\"receipt\":\"local\"}\n");
    catalog(&["put", "c", "gone", "1"]).success();
    assert_eq!(catalog(&["remove", "c", "gone"]).success(), "local\n");

    assert_eq!(catalog(&["get", "c", "b"]).success(), format!("{record}\n"));
    catalog(&["get", "c", "gone"]).fails_with("catalog `c` has no id `gone`");
    catalog(&["put", "c", "", "1"]).fails_with("an id cannot be empty");
    assert_eq!(
        catalog(&["export", "c"]).success(),
        export_of([
            ("a", "\"not JSON\""),
            ("b", &format!("{},\"type\":\"json\",\"verbatim\":{}", record.replace('\n', " "), json!(record)))
        ])
    );

    let status = || catalog(&["status", "c", "--json"]).json::<Value>();
    let status = wait_until("convergence", status, |status| status["converged"] == true);
    assert_eq!([&status["records"], &status["missing"], &status["heal_puts"]], [2, 0, 0]);
    let text = "records     2\ntombstones  1\nconflicts   0\ndamaged     0\nmissing     0\nunshared    4\nhealed      0\nheal puts   0\nconverged   yes\n";
    assert_eq!(catalog(&["status", "c"]).success(), text);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let lab = lab();
    let member = Member::alone(&lab);
    member.run(&["catalog", "put", "c", "a", "1"]).success();
    for args in [&["catalog", "export", "c"][..], &["status"], &["--help"]] {
        let (_, unread) = std::io::pipe().unwrap();
        let process =
            lab.spawn_with(&[&["--connect", &member.address()], args].concat(), |command| _ = command.stdout(unread));
        let outcome = process.finish();
        assert!(outcome.status.success() && outcome.stderr.is_empty(), "{outcome:#?}");
    }
}
