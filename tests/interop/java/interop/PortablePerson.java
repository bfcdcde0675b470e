package interop;

import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.nio.serialization.Portable;
import com.hazelcast.nio.serialization.PortableReader;
import com.hazelcast.nio.serialization.PortableWriter;
import java.io.IOException;

/** A person in the older format, which applications still use. */
@SuppressWarnings("removal")
final class PortablePerson implements Portable {
    private static final int ID = 1;

    private Person person;

    PortablePerson(Person person) {
        this.person = person;
    }

    static void register(ClientConfig config) {
        config.getSerializationConfig().addPortableFactory(ID, classId -> new PortablePerson(null));
    }

    @Override
    public int getFactoryId() {
        return ID;
    }

    @Override
    public int getClassId() {
        return ID;
    }

    @Override
    public void writePortable(PortableWriter out) throws IOException {
        out.writeString("name", person.name());
        out.writeInt("age", person.age());
        out.writeString("city", person.city());
        out.writeDouble("height", person.height());
    }

    @Override
    public void readPortable(PortableReader in) throws IOException {
        person = new Person(in.readString("name"), in.readInt("age"), in.readString("city"), in.readDouble("height"));
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof PortablePerson that && person.equals(that.person);
    }

    @Override
    public int hashCode() {
        return person.hashCode();
    }
}
