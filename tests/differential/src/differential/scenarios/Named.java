package differential.scenarios;

import java.io.Serializable;

/** A superclass, whose fields Java's serialization writes apart from those of the subclass. */
abstract class Named implements Serializable {
    private static final long serialVersionUID = 1;

    private final String name;

    Named(String name) {
        this.name = name;
    }

    @Override
    public String toString() {
        return name;
    }
}
