package differential;

import java.util.List;

/** What one step did on one side. Only {@code result} and {@code events} are compared. */
record Outcome(String calls, String operation, boolean writes, String result, String message, List<String> events) {
    static final String THROWS = "throws ";
    static final String HANGS = "never returns";

    Outcome with(List<String> heard) {
        return new Outcome(calls, operation, writes, result, message, heard);
    }

    boolean threw() {
        return result.startsWith(THROWS);
    }

    boolean hung() {
        return result.equals(HANGS);
    }

    /** The result without its particulars. */
    String shape() {
        return threw() || hung() ? result : "returns";
    }

    /** The result, and an error's message in brackets. */
    String answer() {
        return result + (message == null ? "" : " (" + message.replace('\n', ' ') + ")");
    }

    @Override
    public String toString() {
        return answer() + (events.isEmpty() ? "" : ", events " + events);
    }
}
