package filbert.worker;

import com.hazelcast.client.impl.clientside.HazelcastClientInstanceImpl;
import com.hazelcast.client.impl.connection.tcp.TcpClientConnection;
import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.internal.nio.ClassLoaderUtil;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;

/** Takes jobs off a client's connections, runs them on threads of its own, and sends their outcomes back. */
public final class Jobs {
    private static final int MOST_WAITING = 10_000;
    private static final int IDLE_SECONDS = 60;

    private final Classes classes;
    private final Functions functions;
    private final Searches searches;
    private final Stores stores;
    /** JCache's classes may be missing from an application that has no cache. */
    private final Lazy<Caches> caches;
    /** An executor's tasks may run for hours, so they have their own threads, and never hold up a key. */
    private final ThreadPoolExecutor forTasks;
    /** Other code may be waiting for a load or a store, so these must not queue behind it. */
    private final ThreadPoolExecutor forStores;
    private final ThreadPoolExecutor forData;
    private final Map<Ticket, Started> unfinished = new ConcurrentHashMap<>();

    /** Each connection numbers its own jobs. */
    private record Ticket(TcpClientConnection connection, long id) {
    }

    /** Whoever sets {@code isClaimed} sends the outcome: the job's thread, or an abandonment that comes before it. */
    private record Started(Future<?> task, AtomicBoolean isClaimed) {
    }

    public Jobs(HazelcastClientInstanceImpl client, int threads) {
        classes = new Classes(client);
        Entries entries = new Entries(classes);
        functions = new Functions(classes, entries);
        searches = new Searches(classes, entries);
        stores = new Stores(classes);
        caches = new Lazy<>(() -> new Caches(classes));
        forTasks = pool(client.getName() + ".filbert-task-", threads);
        forStores = pool(client.getName() + ".filbert-store-", threads);
        forData = pool(client.getName() + ".filbert-worker-", threads);
    }

    public Stores stores() {
        return stores;
    }

    /** Answers whether the message was for the worker. It is called on an I/O thread, and does not block. */
    public boolean take(TcpClientConnection connection, ClientMessage message) {
        int type = message.getMessageType();
        if (type == Job.JOB) {
            start(new Ticket(connection, Job.idOf(message)), message);
        } else if (type == Job.ABANDON) {
            abandon(new Ticket(connection, Job.idOf(message)));
        }
        return type == Job.JOB || type == Job.ABANDON;
    }

    public void abandonAll(TcpClientConnection closed) {
        unfinished.keySet().stream().filter(ticket -> ticket.connection() == closed).forEach(this::abandon);
    }

    public void close() {
        forData.shutdownNow();
        forStores.shutdownNow();
        forTasks.shutdownNow();
        stores.close();
        caches.ifMade(it -> it.close());
    }

    private void start(Ticket ticket, ClientMessage message) {
        try {
            Job job = Job.read(message);
            AtomicBoolean isClaimed = new AtomicBoolean();
            FutureTask<Void> task = new FutureTask<>(() -> {
                if (!isClaimed.getAndSet(true)) {
                    finish(ticket, outcomeOf(job));
                }
            }, null);
            unfinished.put(ticket, new Started(task, isClaimed));
            poolFor(job).execute(task);
        } catch (RejectedExecutionException full) {
            finish(ticket, Outcome.of(new Declined("this worker is full, or is stopping", null)));
        } catch (Declined declined) {
            finish(ticket, Outcome.of(declined));
        }
    }

    private ThreadPoolExecutor poolFor(Job job) {
        return switch (job.kind()) {
            case RUN, LIST_KEYS -> forTasks;
            case LOAD, STORE, EXPIRY -> forStores;
            default -> forData;
        };
    }

    private void finish(Ticket ticket, Outcome outcome) {
        unfinished.remove(ticket);
        ticket.connection().write(outcome.toMessage(ticket.id()));
    }

    /** The member keeps a store's keys until it hears that the job has ended, so even this job gets an outcome. */
    private void abandon(Ticket ticket) {
        Optional.ofNullable(unfinished.remove(ticket)).ifPresent(job -> {
            if (!job.isClaimed().getAndSet(true)) {
                finish(ticket, Outcome.of(new TimeoutException("the job was still waiting for a thread")));
            }
            job.task().cancel(true);
        });
    }

    private Outcome outcomeOf(Job job) {
        try {
            return run(job);
        } catch (Throwable failure) {
            // Code that a shutdown has interrupted did not fail of itself, so another worker should have a go.
            boolean isThisWorkersFault = forData.isShutdown() || Classes.isLackOfClass(failure);
            if (isThisWorkersFault && !job.hasSideEffects() && !(failure instanceof Declined)) {
                return Outcome.of(new Declined("this worker cannot run it", failure));
            }
            return Outcome.of(failure);
        }
    }

    private Outcome run(Job job) throws Exception {
        return switch (job.kind()) {
            case PROCESS -> functions.process(job);
            case APPLY -> functions.apply(job);
            case RUN -> functions.run(job);
            case FILTER -> searches.filter(job);
            case PROJECT -> searches.project(job);
            case ACCUMULATE -> searches.accumulate(job);
            case COMBINE -> searches.combine(job);
            case SORT -> searches.sort(job);
            case LOAD, LIST_KEYS, STORE -> job.store().isEmpty() ? caches().run(job) : stores.run(job);
            case INVOKE, EXPIRY, CLOSE -> caches().run(job);
        };
    }

    private Caches caches() {
        if (!ClassLoaderUtil.isClassAvailable(Jobs.class.getClassLoader(), "javax.cache.Cache")) {
            throw new Declined("this worker lacks the jar `cache-api`", null);
        }
        return caches.get();
    }

    private ThreadPoolExecutor pool(String prefix, int threads) {
        AtomicInteger count = new AtomicInteger();
        ThreadPoolExecutor pool = new ThreadPoolExecutor(threads, threads, IDLE_SECONDS, TimeUnit.SECONDS,
            new LinkedBlockingQueue<>(MOST_WAITING), work -> {
                Thread thread = new Thread(work, prefix + count.incrementAndGet());
                thread.setDaemon(true);
                thread.setContextClassLoader(classes.loader());
                return thread;
            });
        pool.allowCoreThreadTimeOut(true);
        return pool;
    }
}
