package libraries;

import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import org.hibernate.annotations.Cache;
import org.hibernate.annotations.CacheConcurrencyStrategy;

@Entity
@Cache(usage = CacheConcurrencyStrategy.READ_WRITE, region = Book.REGION)
public class Book {
    public static final String REGION = "books";

    @Id
    long id;

    String author;
    String title;

    protected Book() {}

    Book(long id, String author, String title) {
        this.id = id;
        this.author = author;
        this.title = title;
    }
}
