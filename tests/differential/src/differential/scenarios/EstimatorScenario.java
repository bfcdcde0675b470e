package differential.scenarios;

import com.hazelcast.cardinality.CardinalityEstimator;
import com.hazelcast.core.HazelcastInstance;
import differential.Scenario;
import differential.Stage;

/** With so few items both estimates are exact. Larger ones differ, within their error. */
final class EstimatorScenario extends Scenario<CardinalityEstimator> {
    EstimatorScenario(Stage stage) {
        super(stage, CardinalityEstimator.class, HazelcastInstance::getCardinalityEstimator);
        does(10, estimator -> estimator.add(dice.orEdge(dice.between(0, 9))));
        does(1, CardinalityEstimator::destroy);
        reads(10, CardinalityEstimator::estimate);
    }
}
