use filbert::{
    ErrorKind, MapEvent,
    query::{Aggregate, Predicate, field},
};
use filbert_protocol::{Data, MapOp, Request, Thread};
use serde::{Deserialize, Serialize};

use crate::{both_ways, eventually};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Person {
    age: u32,
    city: String,
}

fn person(number: u32) -> Person {
    Person { age: number % 100, city: format!("city-{}", number % 7) }
}

#[tokio::test]
async fn a_query_finds_the_same_with_and_without_indexes() {
    both_ways(async |name, actor, onlooker| {
        let people = actor.map::<u32, Person>(name);
        people.put_all((0..5000).map(|number| (number, person(number)))).await.unwrap();
        let (wanted, expected) =
            (field("city").eq("city-3") & field("age").ge(90), (0..5000).filter(|n| n % 7 == 3 && n % 100 >= 90));
        for round in 0..3 {
            let mut keys = onlooker.map::<u32, Person>(name).matching(&wanted).keys().await.unwrap();
            keys.sort_unstable();
            assert!(keys.into_iter().eq(expected.clone()));
            if round == 0 { people.add_sorted_index("age").await } else { people.add_hash_index("city").await }
                .unwrap();
        }
        let oldest = people.matching(&Predicate::sql("age > 98"));
        assert_eq!(oldest.aggregate(&Aggregate::sum_i64("age")).await, Ok(99 * 50));
        assert_eq!(oldest.project::<u32>("age").await, Ok(vec![Some(99); 50]));
        assert_eq!(oldest.aggregate(&Aggregate::sum_i64("city")).await.unwrap_err().kind(), ErrorKind::Query);

        let mut events = oldest.watch().await.unwrap();
        assert!([people.set(&1, &person(98)).await, people.set(&1, &person(99)).await].iter().all(Result::is_ok));
        assert_eq!(events.next().await, Some(Ok(MapEvent::Updated { key: 1, old: person(98), value: person(99) })));
        oldest.remove().await.unwrap();
        assert_eq!((oldest.entries().await, people.size().await), (Ok(Vec::new()), Ok(4949)));
    })
    .await;
}

#[tokio::test]
async fn an_event_that_a_predicate_cannot_be_tested_on_is_a_gap() {
    both_ways(async |name, actor, onlooker| {
        let mut events = onlooker.map::<u32, Person>(name).matching(&field("age").ge(18)).watch().await.unwrap();
        // Serialized by some client's own code, with the type id 7.
        let opaque = Data::from_bytes(&[0, 0, 0, 0, 0, 0, 0, 7, 1, 2, 3]);
        let set = MapOp::Set { key: "k".into(), value: opaque, by: Thread::NONE, ttl: None, max_idle: None };
        actor.backend().call(Request::Map(name.into(), set)).await.unwrap();
        assert_eq!(events.next().await.unwrap().unwrap_err().kind(), ErrorKind::Gap);
    })
    .await;
}

#[tokio::test]
async fn a_map_can_stand_for_a_catalog() {
    both_ways(async |name, actor, onlooker| {
        let map = actor.map::<String, u32>(&format!("catalog:{name}"));
        assert_eq!([map.put("a", &1).await, map.put("a", &2).await], [Ok(None), Ok(Some(1))]);
        eventually(async || onlooker.catalog::<u32>(name).get("a").await == Ok(Some(2))).await;
        assert_eq!(
            (map.size().await, map.remove("a").await, map.contains_key("a").await),
            (Ok(1), Ok(Some(2)), Ok(false))
        );
        assert_eq!(map.clear().await.unwrap_err().kind(), ErrorKind::Unsupported);
        let refused = actor.map::<u32, u32>(&format!("catalog:{name}")).get(&1).await;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Invalid);
    })
    .await;
}
