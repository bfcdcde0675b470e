//! The topic's handle. Messages are events, and are not stored.

use std::{borrow::Borrow, marker::PhantomData};

use filbert_protocol::{Change, Kind, Request, Result, TopicOp};
use serde::Serialize;

use super::{Events, Named, handle, streams::foreign_event};
use crate::{
    Value,
    encoding::{decode, encode},
};

/// Messages to whoever is subscribed now. All subscribers see them in one order.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let news = client.topic::<String>("news");
/// let mut messages = news.subscribe().await?;
/// news.publish("harvest is in").await?;
/// assert_eq!(messages.next().await.transpose()?.as_deref(), Some("harvest is in"));
/// # Ok(()) }
/// ```
pub struct Topic<T> {
    named: Named,
    types: PhantomData<fn() -> T>,
}

handle!(Topic<T>);

impl<T: Value> Topic<T> {
    /// Publishes a message. Once this returns, each subscriber gets it or is told of a gap.
    pub async fn publish<Q: Serialize + ?Sized>(&self, message: &Q) -> Result<()>
    where
        T: Borrow<Q>,
    {
        self.named.call(Request::Topic, TopicOp::Publish { message: encode::<T>(message)? }).await
    }

    /// Every message from now on.
    pub async fn subscribe(&self) -> Result<Events<T>> {
        Events::subscribe(&self.named, Kind::Topic, |change| match change {
            Change::Published { message, .. } => decode(&message),
            _ => Err(foreign_event()),
        })
        .await
    }
}
