package differential.scenarios;

import static differential.Deliberate.inAnyOrder;

import com.hazelcast.aggregation.Aggregator;
import com.hazelcast.aggregation.Aggregators;
import com.hazelcast.config.IndexType;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.projection.Projection;
import com.hazelcast.projection.Projections;
import com.hazelcast.query.PagingPredicate;
import com.hazelcast.query.Predicates;
import differential.Scenario;
import differential.Show;
import differential.Stage;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Queries on a map that keeps changing, and that gains indexes on the way if {@code indexed}. */
final class QueryScenario extends Scenario<IMap<Integer, Object>> {
    private static final int KEYS = 12;

    private final Format format;
    private final List<Attribute> attributes;
    private final Conditions conditions;

    QueryScenario(Stage stage, Format format, boolean indexed) {
        super(stage, IMap.class, HazelcastInstance::getMap);
        this.format = format;
        Format.Model model = format.model(dice);
        // With only a few attributes in play, indexes and predicates meet on the same ones.
        attributes = dice.several(3, 4, () -> dice.among(model.attributes()));
        conditions = new Conditions(dice, attributes);

        does(24, map -> map.set(dice.below(KEYS), model.values().apply(dice)));
        does(2, map -> map.delete(dice.below(KEYS)));
        writes(1, map -> {
            map.removeAll(conditions.any());
            return inAnyOrder(map.keySet());
        });
        reads(24, map -> inAnyOrder(map.keySet(conditions.any())));
        reads(10, map -> inAnyOrder(map.keySet(conditions.odd())));
        reads(2, map -> inAnyOrder(map.values(conditions.any())));
        reads(2, map -> inAnyOrder(map.entrySet(conditions.any())));
        reads(5, this::turnPages);
        reads(10, this::aggregate);
        reads(4, this::project);
        if (indexed) {
            does(6, this::addIndex);
        } else {
            listens(1, (map, label) -> map.addEntryListener(EntryEvents.byKey(inbox, label), conditions.any(), false),
                    IMap::removeEntryListener);
        }
    }

    private void addIndex(IMap<Integer, Object> map) {
        Attribute first = dice.among(attributes);
        Attribute second = dice.among(attributes);
        IndexType type = dice.pick(IndexType.HASH, IndexType.SORTED);
        if (dice.flip() && !first.equals(second) && first.isTopLevel() && second.isTopLevel()) {
            map.addIndex(type, first.path(), second.path());
        } else {
            map.addIndex(dice.oneIn(6) ? IndexType.BITMAP : type, first.path());
        }
    }

    private List<Object> turnPages(IMap<Integer, Object> map) {
        int size = dice.orEdge(dice.between(1, 4));
        var filter = dice.flip() ? null : conditions.any();
        note("pages of " + size + " where " + filter);
        PagingPredicate<Integer, Object> paging =
                filter == null ? Predicates.pagingPredicate(size) : Predicates.pagingPredicate(filter, size);
        // Pages of values are sorted by value, and only plain ones and JSON have an order.
        int view = dice.below(Set.of(Format.PLAIN, Format.EXTREME, Format.JSON).contains(format) ? 3 : 2);
        List<Object> pages = new ArrayList<>();
        for (int turns = 0; turns < 3; turns++) {
            note("to page " + paging.getPage());
            Collection<?> page = switch (view) {
                case 0 -> map.keySet(paging);
                case 1 -> map.entrySet(paging);
                default -> map.values(paging);
            };
            pages.add(Map.entry(paging.getPage(), new Show.Text(Show.of(page))));
            switch (dice.below(5)) {
                case 0 -> paging.previousPage();
                case 1 -> paging.setPage(dice.orEdge(dice.below(4)));
                default -> paging.nextPage();
            }
        }
        return pages;
    }

    private Object aggregate(IMap<Integer, Object> map) {
        Attribute attribute = dice.among(attributes);
        note("of " + attribute.path());
        Aggregator<Map.Entry<Integer, Object>, ?> aggregator = dice.among(aggregators(attribute));
        Object result = dice.flip() ? map.aggregate(aggregator) : map.aggregate(aggregator, conditions.any());
        return result instanceof Set<?> distinct ? inAnyOrder(distinct) : result;
    }

    private List<Aggregator<Map.Entry<Integer, Object>, ?>> aggregators(Attribute attribute) {
        String path = attribute.path();
        List<Aggregator<Map.Entry<Integer, Object>, ?>> all = new ArrayList<>(List.of(
                Aggregators.count(), Aggregators.count(path), Aggregators.distinct(path),
                Aggregators.comparableMin(path), Aggregators.comparableMax(path)));
        // With extreme values, a floating-point sum depends on the order of its terms.
        boolean isExact = format != Format.EXTREME;
        if (attribute.type().isNumber() && isExact) {
            all.addAll(List.of(
                    Aggregators.numberAvg(path), Aggregators.fixedPointSum(path), Aggregators.floatingPointSum(path)));
        }
        all.addAll(switch (attribute.type()) {
            case INT -> List.of(Aggregators.integerSum(path), Aggregators.integerAvg(path));
            case LONG -> List.of(Aggregators.longSum(path), Aggregators.longAvg(path));
            case DOUBLE -> isExact ? List.of(Aggregators.doubleSum(path), Aggregators.doubleAvg(path)) : List.of();
            case DECIMAL -> List.of(Aggregators.bigDecimalSum(path));
            default -> List.of();
        });
        // Among equal values any entry may win, and only keys never tie.
        if (path.equals("__key")) {
            all.addAll(List.of(Aggregators.minBy(path), Aggregators.maxBy(path)));
        }
        return all;
    }

    private Object project(IMap<Integer, Object> map) {
        String[] paths = dice.several(1, 3, () -> dice.among(attributes)).stream()
                .map(attribute -> attribute.isMany() ? "__key" : attribute.path())
                .toArray(String[]::new);
        note("of " + String.join(", ", paths));
        Projection<Map.Entry<Integer, Object>, ?> projection = dice.oneIn(8) ? Projections.identity()
                : paths.length == 1 ? Projections.singleAttribute(paths[0])
                : Projections.multiAttribute(paths);
        Collection<?> rows = dice.flip() ? map.project(projection) : map.project(projection, conditions.any());
        return inAnyOrder(rows);
    }
}
