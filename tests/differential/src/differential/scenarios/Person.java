package differential.scenarios;

import static differential.scenarios.Attribute.Type.DOUBLE;
import static differential.scenarios.Attribute.Type.INT;
import static differential.scenarios.Attribute.Type.LONG;
import static differential.scenarios.Attribute.Type.STRING;

import com.hazelcast.core.HazelcastJsonValue;
import com.hazelcast.nio.serialization.ClassDefinition;
import com.hazelcast.nio.serialization.ClassDefinitionBuilder;
import com.hazelcast.nio.serialization.genericrecord.GenericRecord;
import com.hazelcast.nio.serialization.genericrecord.GenericRecordBuilder;
import differential.Deliberate;
import differential.Dice;
import java.io.Serializable;
import java.util.List;
import java.util.StringJoiner;
import java.util.function.Supplier;

/**
 * A structured value, whose name and home may be null. It is written as a generic record, so that
 * Hazelcast's member has no class for it and reads the bytes, as Filbert does.
 */
@SuppressWarnings("removal") // Portable is deprecated, and still in use.
record Person(
        String name, int age, long visits, double score, boolean active,
        Place home, List<Integer> marks, List<Place> offices) {

    private static final ClassDefinition PLACE =
            new ClassDefinitionBuilder(1, 1).addStringField("city").addIntField("floor").build();
    private static final ClassDefinition PERSON = new ClassDefinitionBuilder(1, 2)
            .addStringField("name")
            .addIntField("age")
            .addLongField("visits")
            .addDoubleField("score")
            .addBooleanField("active")
            .addPortableField("home", PLACE)
            .addIntArrayField("marks")
            .addPortableArrayField("offices", PLACE)
            .build();

    /** A nested value. */
    record Place(String city, int floor) implements Serializable {
        static Place sample(Dice dice) {
            return new Place((String) STRING.sample(dice), (Integer) INT.sample(dice));
        }

        String toJson() {
            return "{\"city\":\"" + city + "\",\"floor\":" + floor + "}";
        }

        GenericRecord toRecord(GenericRecordBuilder builder) {
            return builder.setString("city", city).setInt32("floor", floor).build();
        }
    }

    static Person sample(Dice dice) {
        return new Person(
                dice.oneIn(6) ? null : (String) STRING.sample(dice),
                (Integer) INT.sample(dice),
                (Long) LONG.sample(dice),
                (Double) DOUBLE.sample(dice),
                dice.flip(),
                dice.oneIn(6) ? null : Place.sample(dice),
                dice.several(0, 3, () -> (Integer) INT.sample(dice)),
                dice.several(0, 2, () -> Place.sample(dice)));
    }

    HazelcastJsonValue toJson(boolean omitNulls) {
        StringJoiner fields = new StringJoiner(",", "{", "}");
        if (name != null || !omitNulls) {
            fields.add("\"name\":" + (name == null ? null : '"' + name + '"'));
        }
        fields.add("\"age\":" + age).add("\"visits\":" + visits).add("\"score\":" + score).add("\"active\":" + active);
        if (home != null || !omitNulls) {
            fields.add("\"home\":" + (home == null ? null : home.toJson()));
        }
        if (Deliberate.canIndexInJson(marks)) {
            fields.add("\"marks\":" + marks);
        }
        fields.add("\"offices\":" + offices.stream().map(Place::toJson).toList());
        return new HazelcastJsonValue(fields.toString());
    }

    GenericRecord toCompact() {
        return toRecord(GenericRecordBuilder.compact("Person"), () -> GenericRecordBuilder.compact("Place"));
    }

    GenericRecord toPortable() {
        return toRecord(GenericRecordBuilder.portable(PERSON), () -> GenericRecordBuilder.portable(PLACE));
    }

    private GenericRecord toRecord(GenericRecordBuilder person, Supplier<GenericRecordBuilder> place) {
        return person.setString("name", name)
                .setInt32("age", age)
                .setInt64("visits", visits)
                .setFloat64("score", score)
                .setBoolean("active", active)
                .setGenericRecord("home", home == null ? null : home.toRecord(place.get()))
                .setArrayOfInt32("marks", marks.stream().mapToInt(Integer::intValue).toArray())
                .setArrayOfGenericRecord("offices",
                        offices.stream().map(office -> office.toRecord(place.get())).toArray(GenericRecord[]::new))
                .build();
    }
}
