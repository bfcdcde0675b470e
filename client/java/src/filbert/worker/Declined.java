package filbert.worker;

/** This worker has not run the job, and the member may offer it to another. */
final class Declined extends RuntimeException {
    private static final long serialVersionUID = 1;

    Declined(String reason, Throwable cause) {
        super(reason, cause, false, false);
    }
}
