package differential.scenarios;

import com.hazelcast.cp.CPSubsystem;
import com.hazelcast.cp.IAtomicLong;
import differential.Stage;

final class AtomicLongScenario extends CpScenario<IAtomicLong> {
    AtomicLongScenario(Stage stage) {
        super(stage, IAtomicLong.class, CPSubsystem::getAtomicLong);
        writes(5, number -> number.addAndGet(operand()));
        writes(5, number -> number.getAndAdd(operand()));
        writes(3, IAtomicLong::incrementAndGet);
        writes(3, IAtomicLong::getAndDecrement);
        writes(5, number -> number.getAndSet(operand()));
        writes(12, number -> number.compareAndSet(operand(), operand()));
        does(5, number -> number.set(operand()));
        reads(8, IAtomicLong::get);
    }

    private long operand() {
        return dice.oneIn(8) ? dice.pick(Long.MIN_VALUE, Long.MAX_VALUE) : dice.between(-1, 2);
    }
}
