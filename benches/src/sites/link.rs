//! A relay on loopback that stands for a wide-area link. All its connections share one rate in each direction.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{Notify, mpsc},
    time::{Instant, sleep, sleep_until},
};

const SEGMENT: usize = 1448;
/// Those of Ethernet, IP and TCP.
const HEADERS: usize = 66;
/// A connection reads ahead of the line by so much, and has so many reads on their way.
const READ_BYTES: usize = SEGMENT * 8;
const READS_ON_THE_WAY: usize = 4096;

pub(super) struct Link {
    pub(super) address: String,
    /// In bytes a second.
    rate: f64,
    pub(super) round_trip: Mutex<Duration>,
    busy_until: [Mutex<Instant>; 2],
    cut: Notify,
    /// With their headers, and one acknowledgement for every two segments.
    pub(super) bytes: AtomicU64,
}

impl Link {
    pub(super) async fn to(target: String, megabits: f64, round_trip: Duration) -> io::Result<Arc<Self>> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let link = Arc::new(Self {
            address: listener.local_addr()?.to_string(),
            rate: megabits * 1e6 / 8.0,
            round_trip: Mutex::new(round_trip),
            busy_until: [(); 2].map(|()| Mutex::new(Instant::now())),
            cut: Notify::new(),
            bytes: AtomicU64::new(0),
        });
        let relay = link.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay.clone().relay(near, target.clone()));
            }
        });
        Ok(link)
    }

    /// Breaks every connection, and loses all that is on its way.
    pub(super) fn cut(&self) {
        self.cut.notify_waiters();
    }

    async fn relay(self: Arc<Self>, near: TcpStream, target: String) -> io::Result<()> {
        let carry = async {
            // TCP's own handshake.
            let round_trip = *self.round_trip.lock();
            sleep(round_trip).await;
            let far = TcpStream::connect(target).await?;
            near.set_nodelay(true).and(far.set_nodelay(true))?;
            let ((from_near, to_near), (from_far, to_far)) = (near.into_split(), far.into_split());
            tokio::select! {
                ended = self.carry(0, from_near, to_far) => ended,
                ended = self.carry(1, from_far, to_near) => ended,
            }
        };
        tokio::select! {
            () = self.cut.notified() => Ok(()),
            ended = carry => ended,
        }
    }

    async fn carry(&self, way: usize, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> io::Result<()> {
        let (sender, mut on_the_way) = mpsc::channel(READS_ON_THE_WAY);
        let send = async move {
            let mut buffer = vec![0; READ_BYTES];
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                let segments = length.div_ceil(SEGMENT);
                let bytes = length + segments * HEADERS;
                self.bytes.fetch_add((bytes + segments.div_ceil(2) * HEADERS) as u64, Relaxed);
                let (begins, ends) = {
                    let mut busy_until = self.busy_until[way].lock();
                    let begins = Instant::now().max(*busy_until);
                    *busy_until = begins + Duration::from_secs_f64(bytes as f64 / self.rate);
                    (begins, *busy_until)
                };
                let arrives = ends + *self.round_trip.lock() / 2;
                let _ = sender.send((arrives, buffer[..length].to_vec())).await;
                sleep_until(begins).await;
            }
        };
        let deliver = async {
            while let Some((arrives, bytes)) = on_the_way.recv().await {
                sleep_until(arrives).await;
                to.write_all(&bytes).await?;
            }
            Ok(())
        };
        tokio::pin!(deliver);
        tokio::select! {
            () = send => deliver.await,
            broken = &mut deliver => broken,
        }
    }
}
