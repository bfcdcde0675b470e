package differential.scenarios;

import com.hazelcast.core.DistributedObject;
import com.hazelcast.cp.CPSubsystem;
import differential.Scenario;
import differential.Stage;
import java.util.function.BiFunction;

/** A CP object, in the default group or another. Once destroyed it stays so, and calls on it fail. */
abstract class CpScenario<T extends DistributedObject> extends Scenario<T> {
    CpScenario(Stage stage, Class<? super T> type, BiFunction<CPSubsystem, String, T> open) {
        this(stage, type, open, stage.dice().pick("", "@other"));
    }

    private CpScenario(Stage stage, Class<? super T> type, BiFunction<CPSubsystem, String, T> open, String group) {
        super(stage, type, (client, name) -> open.apply(client.getCPSubsystem(), name + group));
        if (dice.oneIn(3)) {
            does(1, DistributedObject::destroy);
        }
    }
}
