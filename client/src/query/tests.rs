use super::*;

fn hex(data: &Data) -> String {
    data.as_bytes()[8..].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn literal(field: Field, value: impl Serialize) -> Option<Data> {
    field.literal(value).unwrap()
}

#[test]
fn the_bytes_are_those_of_other_clients() {
    assert_eq!(hex(&field("a").eq(1).to_data().unwrap()), "01ffffffec000000030000000161fffffff900000001");
    assert_eq!(hex(&Aggregate::count().to_data().unwrap()), "01ffffffe300000004ffffffff0000000000000000");
    assert_eq!(hex(&projection("a")), "01ffffffe2000000000000000161");
}

#[test]
fn a_long_chain_stays_flat() {
    let chain = (1..1000).fold(key().eq(0), |chain, number| chain | key().eq(number)) & !this().is_null();
    let Ok(Condition::And(parts)) = Condition::from_data(&chain.to_data().unwrap()) else { panic!("not an `and`") };
    assert!(matches!(&parts[..], [Condition::Or(keys), Condition::Not(_)] if keys.len() == 1000));
}

#[test]
fn a_literal_is_what_the_stored_json_has() {
    #[derive(Serialize)]
    enum Colour {
        Red,
    }

    assert_eq!(literal(field("a"), Colour::Red), Some("Red".into()));
    assert_eq!(literal(field("a"), Some(7_u8)), Some(Plain::I64(7).into()));
    assert_eq!(literal(field("a"), None::<u8>), None);
    assert_eq!(literal(field("a"), 0.1_f32), Some(Plain::F64(0.1).into()));
    assert_eq!(literal(this(), 0.1_f32), Some(Plain::F32(0.1).into()));
}

#[test]
fn a_compound_literal_fails_the_whole_predicate() {
    let predicate = Predicate::all() & !field("a").is_in([[1, 2]]);
    assert_eq!(predicate.to_data().unwrap_err().kind(), ErrorKind::Encoding);
}

#[test]
fn results_are_read_as_their_types() {
    let seven = Some(Data::from(Plain::I64(7)));
    assert_eq!(Aggregate::count().read(seven.clone()), Ok(7));
    assert_eq!(Aggregate::max::<u8>("a").read(seven.clone()), Ok(Some(7)));
    assert_eq!(Aggregate::average("a").read(None), Ok(None));
    assert_eq!(Aggregate::sum_i64("a").read(None).unwrap_err().kind(), ErrorKind::Encoding);
    let set = Aggregator::write_set(2).object(None).object(seven.as_ref()).finish();
    assert_eq!(Aggregate::distinct::<u32>("a").read(Some(set)), Ok(vec![7]));
}
