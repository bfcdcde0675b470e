package differential.scenarios;

import com.hazelcast.cp.CPSubsystem;
import com.hazelcast.cp.IAtomicReference;
import differential.Stage;

final class AtomicReferenceScenario extends CpScenario<IAtomicReference<Object>> {
    AtomicReferenceScenario(Stage stage) {
        super(stage, IAtomicReference.class, CPSubsystem::getAtomicReference);
        does(6, reference -> reference.set(value()));
        writes(6, reference -> reference.getAndSet(value()));
        writes(14, reference -> reference.compareAndSet(value(), value()));
        does(3, IAtomicReference::clear);
        reads(8, IAtomicReference::get);
        reads(6, reference -> reference.contains(value()));
        reads(3, IAtomicReference::isNull);
    }

    private Object value() {
        return dice.<Object>pick(null, "a", 1, 1L);
    }
}
