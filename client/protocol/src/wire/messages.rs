//! The services and messages that carry each operation, and the names of the ones that Filbert lacks.

use super::{
    Shape,
    frame::Reader,
    param::{AfterMember, Encode, Lease, Wait},
    table::{self, Form, Table, messages},
};
use crate::*;

/// Passes to another macro the services of each variant of [`Request`] that is just a name and an operation. A service
/// is the first byte of a message type. On the wire, a `grouped` name has its group before it.
macro_rules! with_services {
    ($then:ident!($($arguments:tt)*)) => {
        $then!($($arguments)*
            named {
                Map = 0x01 | 0x0D | 0x13 | 0x23 | 0xCF,
                Query = 0x01 | 0x0D | 0xCF,
                Work = 0x01,
                EventJournal = 0x01,
                Cache = 0x13 | 0xD3,
                Executor = 0x08,
                MultiMap = 0x02,
                Queue = 0x03 | 0xCC,
                Topic = 0x04,
                List = 0x05,
                Set = 0x06 | 0xCB,
                Ring = 0x17 | 0xCD,
                Estimator = 0x19,
                Ids = 0x1C,
                Counter = 0x1D | 0xCE,
                Catalog = 0xC9,
                Lock = 0xCA,
            }
            grouped {
                FencedLock = 0x07,
                Long = 0x09,
                Reference = 0x0A,
                Latch = 0x0B,
                Semaphore = 0x0C,
            }
        )
    };
}
pub(super) use with_services;

/// Hazelcast names the thread in reads too.
pub(super) const THREAD: i64 = 0;
/// Whether Hazelcast should consult its map loader.
const LOAD: bool = true;

// Service 0x0D is the replicated map, 0x13 JCache, and 0x23 the CPMap.
messages! { MapOp:
    0x01_01_00 Put { key, value, by, ttl; max_idle = None } -> Value;
    0x01_44_00 Put { key, value, by, ttl, max_idle } -> Value;
    0x0D_01_00 Put { key, value, ttl; by = Thread::NONE, max_idle = None } -> Value;
    0x01_0F_00 Set { key, value, by, ttl; max_idle = None } -> Done;
    0x01_47_00 Set { key, value, by, ttl, max_idle } -> Done;
    0x01_0D_00 SetTransient { key, value, by, ttl; max_idle = None } -> Done;
    0x01_45_00 SetTransient { key, value, by, ttl, max_idle } -> Done;
    0x01_0E_00 PutIfAbsent { key, value, by, ttl; max_idle = None } -> Value;
    0x01_46_00 PutIfAbsent { key, value, by, ttl, max_idle } -> Value;
    0x01_0C_00 TryPut { key, value, by, wait as Wait } -> Flag;
    0x01_04_00 Replace { key, value, by } -> Value;
    0x01_05_00 CompareAndSet { key, expected, value, by } -> Flag;
    0x01_43_00 SetTtl { key, ttl } -> Flag;
    0x01_02_00 Get (THREAD) { key } -> Value;
    0x0D_06_00 Get { key } -> Value;
    0x01_06_00 ContainsKey (THREAD) { key } -> Flag;
    0x0D_04_00 ContainsKey { key } -> Flag;
    0x01_1D_00 View (THREAD) { key } -> View;
    0x01_03_00 Remove { key, by } -> Value;
    0x0D_07_00 Remove { key; by = Thread::NONE } -> Value;
    0x01_08_00 CompareAndRemove { key, expected, by } -> Flag;
    0x01_09_00 Delete { key, by } -> Flag;
    0x01_0B_00 TryRemove { key, by, wait as Wait } -> Flag;
    0x01_1E_00 Evict { key, by } -> Flag;
    0x01_23_00 GetAll { keys } -> Entries;
    0x01_2C_00 PutAll (LOAD) { entries } -> Done;
    0x0D_08_00 PutAll { entries } -> Done;
    0x01_37_00 ScanKeys [partition] { cursor, limit } -> ItemPage;
    0x01_38_00 Scan [partition] { cursor, limit } -> EntryPage;
    0x01_07_00 ContainsValue { value } -> Flag;
    0x0D_05_00 ContainsValue { value } -> Flag;
    0x01_2A_00 Size {} -> Count;
    0x0D_02_00 Size {} -> Count;
    0x01_2B_00 IsEmpty {} -> Flag;
    0x0D_03_00 IsEmpty {} -> Flag;
    0x01_1F_00 EvictAll {} -> Done;
    0x01_2D_00 Clear {} -> Done;
    0x0D_09_00 Clear {} -> Done;
    0x13_02_00 Clear {} -> Done;
    0x13_05_00 ContainsKey { key } -> Flag;
    0x13_0E_00 ScanKeys [partition] { cursor, limit } -> ItemPage;
    0x13_1C_00 Scan [partition] { cursor, limit } -> EntryPage;
    0x13_18_00 Size {} -> Count;
    0x23_01_00 Get { key } -> Value;
    0x23_02_00 Put { key, value; by = Thread::NONE, ttl = None, max_idle = None } -> Value;
    0x23_03_00 Set { key, value; by = Thread::NONE, ttl = None, max_idle = None } -> Done;
    0x23_04_00 Remove { key; by = Thread::NONE } -> Value;
    0x23_05_00 Delete { key; by = Thread::NONE } -> Flag;
    0x23_06_00 CompareAndSet { key, expected, value; by = Thread::NONE } -> Flag;
    0x23_07_00 PutIfAbsent { key, value; by = Thread::NONE, ttl = None, max_idle = None } -> Value;
}

messages! { WorkOp:
    0x01_2E_00 Process { processor, key, by } -> Value;
    0x01_2F_00 Process { processor, key, by } -> Value;
    0x01_32_00 ProcessKeys { processor, keys } -> Entries;
    0x01_30_00 ProcessAll { processor; filter = None } -> Entries;
    0x01_31_00 ProcessAll { processor, filter } -> Entries;
    0x01_21_00 Load { keys, replaces } -> Done;
    0x01_20_00 LoadAll { replaces } -> Done;
    0x01_0A_00 Flush {} -> Done;
}

messages! { EventJournalOp:
    0x01_41_00 Span [partition] {} -> Span;
    0x01_42_00 Read [partition] { from, least, most, predicate, projection } -> RingItems;
}

// Hazelcast's message that creates a cache has the name inside the configuration; see `cache.rs`.
messages! { CacheOp:
    0xD3_01_00 Create { config } -> CacheConfig;
    0x13_0C_00 Describe {} -> CacheConfig;
    0x13_0D_00 Get { key, policy } -> Value;
    0x13_09_00 GetAll { keys, policy } -> Entries;
    0x13_13_00 Put { key, value, policy, answers_old, completion } -> Value;
    0x13_1B_00 PutAll { entries, policy, completion } -> Done;
    0x13_12_00 PutIfAbsent { key, value, policy, completion } -> Flag;
    0x13_17_00 Replace { key, expected, value, policy, completion } -> Value;
    0x13_0B_00 GetAndReplace { key, value, policy, completion } -> Value;
    0x13_16_00 Remove { key, expected, completion } -> Flag;
    0x13_0A_00 GetAndRemove { key, completion } -> Value;
    0x13_03_00 RemoveKeys { keys, completion } -> Done;
    0x13_04_00 RemoveAll { completion } -> Done;
    0x13_10_00 Load { keys, replaces } -> Done;
    0x13_08_00 Invoke { key, processor, arguments, completion } -> Value;
}

messages! { ExecutorOp:
    0x08_05_00 Submit { id, task } -> Value;
    0x08_06_00 Submit { id, task } -> Value;
    0x08_03_00 Cancel { id, interrupts } -> Flag;
    0x08_04_00 Cancel { id, interrupts as AfterMember } -> Flag;
    0x08_01_00 Shutdown {} -> Done;
    0x08_02_00 IsShutdown {} -> Flag;
}

// Hazelcast's own messages are read in `configure.rs`.
messages! { ConfigureOp:
    0xD4_01_00 Add { section } -> Done;
}

messages! { QueryOp:
    0x01_22_00 Keys { ; filter = None } -> FoundValues;
    0x01_26_00 Keys { filter } -> FoundValues;
    0x0D_0F_00 Keys { ; filter = None } -> FoundValues;
    0x01_24_00 Values { ; filter = None } -> FoundValues;
    0x01_27_00 Values { filter } -> FoundValues;
    0x0D_10_00 Values { ; filter = None } -> FoundValues;
    0x01_25_00 Entries { ; filter = None } -> FoundEntries;
    0x01_28_00 Entries { filter } -> FoundEntries;
    0x0D_11_00 Entries { ; filter = None } -> FoundEntries;
    0x01_34_00 KeyPage { paging } -> FoundValuePage;
    0x01_35_00 ValuePage { paging } -> FoundValuePage;
    0x01_36_00 EntryPage { paging } -> FoundEntryPage;
    0x01_39_00 Aggregate { aggregator; filter = None } -> FoundAggregate;
    0x01_3A_00 Aggregate { aggregator, filter } -> FoundAggregate;
    0x01_3B_00 Project { projection; filter = None } -> FoundProjected;
    0x01_3C_00 Project { projection, filter } -> FoundProjected;
    0x01_40_00 Scan [partition] { cursor, limit, projection, filter } -> ProjectedPage;
    0x01_3E_00 Remove { filter } -> Done;
    0x01_29_00 AddIndex { index } -> Done;
    0xCF_01_00 AddIndexes { indexes } -> Done;
}

messages! { MultiMapOp:
    0x02_01_00 Put { key, value, by } -> Flag;
    0x02_17_00 PutAll { entries } -> Done;
    0x02_02_00 Get (THREAD) { key } -> Values;
    0x02_0C_00 Count (THREAD) { key } -> Count;
    0x02_15_00 Remove { key, value, by } -> Flag;
    0x02_03_00 RemoveKey { key, by } -> Values;
    0x02_16_00 DeleteKey { key, by } -> Done;
    0x02_07_00 ContainsKey (THREAD) { key } -> Flag;
    0x02_09_00 ContainsEntry (THREAD) { key, value } -> Flag;
    0x02_08_00 ContainsValue { value } -> Flag;
    0x02_04_00 Keys {} -> Values;
    0x02_05_00 Values {} -> Values;
    0x02_06_00 Entries {} -> Entries;
    0x02_0A_00 Size {} -> Count;
    0x02_0B_00 Clear {} -> Done;
}

// A map's, and then a multimap's.
messages! { KeyLockOp:
    0x01_11_00 Lock { key, by, lease as Lease, wait as Wait, reference } -> Flag;
    0x01_10_00 Lock { key, by, lease as Lease, reference; wait = FOREVER } -> Done;
    0x01_13_00 Unlock { key, by, reference } -> Done;
    0x01_33_00 ForceUnlock (0_i64) { key } -> Done;
    0x01_12_00 IsLocked { key } -> Flag;
    0x02_11_00 Lock { key, by, lease as Lease, wait as Wait, reference } -> Flag;
    0x02_10_00 Lock { key, by, lease as Lease, reference; wait = FOREVER } -> Done;
    0x02_13_00 Unlock { key, by, reference } -> Done;
    0x02_14_00 ForceUnlock (0_i64) { key } -> Done;
    0x02_12_00 IsLocked { key } -> Flag;
}

messages! { SetOp:
    0x06_01_00 Size {} -> Count;
    0x06_02_00 Contains { item } -> Flag;
    0x06_03_00 ContainsAll { items } -> Flag;
    0x06_04_00 Add { item } -> Flag;
    0x06_05_00 Remove { item } -> Flag;
    0x06_06_00 AddAll { items } -> Flag;
    0x06_07_00 RemoveAll { items } -> Flag;
    0x06_08_00 RetainAll { items } -> Flag;
    0x06_09_00 Clear {} -> Done;
    0x06_0A_00 Items {} -> Values;
    0x06_0D_00 IsEmpty {} -> Flag;
    0xCB_01_00 Scan [partition] { cursor, limit } -> ItemPage;
}

messages! { TopicOp:
    0x04_01_00 Publish { message } -> Done;
    0x04_04_00 PublishAll { messages } -> Done;
}

messages! { QueueOp:
    0x03_01_00 Offer { item, wait as Wait } -> Flag;
    0x03_02_00 Offer { item; wait = FOREVER } -> Done;
    0x03_05_00 Poll { wait as Wait } -> Value;
    0x03_06_00 Poll { ; wait = FOREVER } -> Value;
    0x03_07_00 Peek {} -> Value;
    0x03_0A_00 Drain { limit } -> Values;
    0x03_09_00 Drain { ; limit = -1 } -> Values;
    0x03_13_00 RemainingCapacity {} -> Count;
    0xCC_01_00 SetCapacity { capacity } -> Done;
    0x03_10_00 AddAll { items } -> Flag;
    0x03_04_00 Remove { item } -> Flag;
    0x03_0D_00 RemoveAll { items } -> Flag;
    0x03_0E_00 RetainAll { items } -> Flag;
    0x03_0B_00 Contains { item } -> Flag;
    0x03_0C_00 ContainsAll { items } -> Flag;
    0x03_08_00 Items {} -> Values;
    0x03_03_00 Size {} -> Count;
    0x03_14_00 IsEmpty {} -> Flag;
    0x03_0F_00 Clear {} -> Done;
}

messages! { ListOp:
    0x05_04_00 Add { item } -> Flag;
    0x05_0F_00 Get { index } -> Value;
    0x05_10_00 Set { index, item } -> Value;
    0x05_11_00 Insert { index, item } -> Done;
    0x05_0E_00 InsertAll { index, items } -> Flag;
    0x05_12_00 RemoveAt { index } -> Value;
    0x05_14_00 IndexOf { item } -> Int;
    0x05_13_00 LastIndexOf { item } -> Int;
    0x05_15_00 Slice { from, to } -> Values;
    0x05_17_00 Slice { from; to = -1 } -> Values;
    0x05_06_00 AddAll { items } -> Flag;
    0x05_05_00 Remove { item } -> Flag;
    0x05_07_00 RemoveAll { items } -> Flag;
    0x05_08_00 RetainAll { items } -> Flag;
    0x05_02_00 Contains { item } -> Flag;
    0x05_03_00 ContainsAll { items } -> Flag;
    0x05_0A_00 Items {} -> Values;
    0x05_16_00 Items {} -> Values;
    0x05_01_00 Size {} -> Count;
    0x05_0D_00 IsEmpty {} -> Flag;
    0x05_09_00 Clear {} -> Done;
}

messages! { RingOp:
    0x17_06_00 Add { item, overflow } -> Long;
    0x17_08_00 AddAll { items, overflow } -> Long;
    0x17_07_00 Read { sequence } -> Value;
    0x17_09_00 ReadMany { from, least, most, filter } -> RingItems;
    0x17_03_00 Head {} -> Long;
    0x17_02_00 Tail {} -> Long;
    0x17_01_00 Size {} -> Long;
    0x17_04_00 Capacity {} -> Long;
    0x17_05_00 RemainingCapacity {} -> Long;
    0xCD_01_00 SetCapacity { capacity } -> Done;
}

messages! { LockOp:
    0xCA_01_00 Acquire { holder, lease, wait as Wait } -> Token;
    0xCA_02_00 Renew { holder, token, lease } -> Flag;
    0xCA_03_00 Release { holder, token } -> Flag;
    0xCA_04_00 Inspect {} -> Token;
}

// Hazelcast's messages go on with a vector clock, which ours leave out.
messages! { CounterOp:
    0xCE_01_00 Get {} -> CounterValue;
    0x1D_01_00 Get {} -> CounterValue;
    0xCE_02_00 Add { delta, before } -> CounterValue;
    0x1D_02_00 Add { delta, before } -> CounterValue;
}

messages! { EstimatorOp:
    0x19_01_00 Add { hash } -> Done;
    0x19_02_00 Estimate {} -> Long;
}

messages! { IdsOp:
    0x1C_01_00 Take { count } -> Ids;
}

messages! { LongOp:
    0x09_05_00 Get {} -> Long;
    0x09_03_00 AddAndGet { delta } -> Long;
    0x09_06_00 GetAndAdd { delta } -> Long;
    0x09_07_00 Swap { value } -> Long;
    0x09_04_00 CompareAndSet { expected, value } -> Flag;
    0x09_01_00 Apply { function } -> Value;
    0x09_02_00 Alter { function, answer } -> Long;
}

messages! { ReferenceOp:
    0x0A_04_00 Get {} -> Value;
    0x0A_03_00 Contains { value } -> Flag;
    0x0A_05_00 Set { value, answer_old } -> Value;
    0x0A_02_00 CompareAndSet { expected, value } -> Flag;
    0x0A_01_00 Apply { function, answer, alters } -> Value;
}

messages! { FencedLockOp:
    0x07_02_00 Lock { by, wait as Wait } -> Token;
    0x07_01_00 Lock { by; wait = FOREVER } -> Token;
    0x07_03_00 Unlock { by } -> Flag;
    0x07_04_00 Inspect {} -> Ownership;
}

messages! { SemaphoreOp:
    0x0C_01_00 Init { permits } -> Flag;
    0x0C_02_00 Acquire { by, permits, wait_millis } -> Flag;
    0x0C_03_00 Release { by, permits } -> Flag;
    0x0C_04_00 Drain { by } -> Int;
    0x0C_05_00 Change { by, permits } -> Flag;
    0x0C_06_00 Available {} -> Int;
}

// Only here does Hazelcast take a negative wait for none.
messages! { LatchOp:
    0x0B_01_00 TrySetCount { count } -> Flag;
    0x0B_02_00 Await { invocation, wait } -> Flag;
    0x0B_03_00 CountDown { invocation, round } -> Done;
    0x0B_04_00 Count {} -> Int;
    0x0B_05_00 Round {} -> Int;
}

messages! { TenancyOp:
    0x1F_01_00 Open { client } -> Tenancy;
    0x1F_03_00 Renew { tenancy } -> Done;
    0x1F_02_00 Close { tenancy } -> Flag;
    0x1F_04_00 NewThreadId {} -> Long;
}

messages! { DirectoryOp:
    0x00_04_00 Create { structure } -> Done;
    0x00_0E_00 CreateAll { structures } -> Done;
    0x00_05_00 Destroy { structure } -> Done;
    0x00_08_00 List {} -> Structures;
    0xD1_01_00 Locks { name } -> Locks;
    0xD1_02_00 FreeLock { structure, token } -> Flag;
    0xD1_03_00 ListWhatIsLeft {} -> Structures;
}

messages! { SchemaOp:
    0x00_13_00 Store { schema } -> Members;
    0x00_15_00 StoreAll { schemas } -> Done;
    0x00_14_00 Fetch { id } -> Schema;
}

messages! { AdminOp:
    0xC8_01_00 Status {} -> Status;
    0xC8_02_00 AcceptLoss {} -> Count;
    0xC8_03_00 RemoveMember { member } -> Done;
    0xC8_04_00 Recover {} -> Done;
    0xC8_05_00 Settings { member, key } -> Settings;
    0xC8_06_00 Configure { member, is_dry_run, changes } -> Done;
    0xC8_07_00 Load {} -> Load;
    0xC8_08_00 Rebalance { is_dry_run } -> Moves;
    0xC8_09_00 Move { partition, to, is_dry_run } -> Moves;
    0xC8_0A_00 Partitions {} -> Partitions;
    0xC8_0B_00 Meters {} -> Load;
    0xC8_0C_00 Catalogs {} -> Structures;
    0xC8_0D_00 AdmitMember { member } -> Done;
    0xC8_20_00 AddRemote { remote } -> Done;
    0xC8_21_00 RemoveRemote { name } -> Flag;
    0xC8_22_00 Remotes {} -> Remotes;
}

messages! { CatalogOp:
    0xC9_01_00 Get { id } -> Value;
    0xC9_02_00 Write { changes } -> Receipt;
    0xC9_03_00 Scan { after, limit } -> Records;
    0xC9_04_00 Status {} -> CatalogStatus;
    0xC9_05_00 PutVersioned { records, versions } -> Imported;
    0xC9_06_00 Conflicts { of, after_id, after_key, limit } -> Conflicts;
    0xC9_07_00 Resolve { id, key, restore } -> Receipt;
    0xC9_08_00 Verify { cursor } -> Sweep;
    0xC9_09_00 Purge { cursor } -> Sweep;
    0xC9_0A_00 Versions { partition } -> Records;
    0xC9_0B_00 Dump { partition, after } -> Records;
    0xC9_0C_00 Load { page } -> Imported;
    0xC9_0D_00 Keepers {} -> Keepers;
    0xC9_30_00 Import { records } -> Imported;
    0xC9_31_00 ResetVersion { id } -> Flag;
    0xC9_40_00 Read { ids } -> RecordPage;
    0xC9_41_00 WriteIf { id, record, precondition } -> Written;
    0xC9_42_00 List { range, filter, contents, limit } -> RecordPage;
    0xC9_43_00 Changes { cursor, limit, wait } -> RecordPage;
    0xC9_44_00 History { id, cursor } -> RecordPage;
    0xC9_45_00 Revert { id, to, is_dry_run, cursor } -> Reverted;
    0xC9_46_00 Settle { settlements } -> Imported;
    0xC9_47_00 Drop {} -> Receipt;
}

messages! { BackupOp:
    0xD0_01_00 Read [partition] { export, stamp, page } -> Value;
    0xD0_02_00 Write [partition] { is_first, age, page } -> Done;
    0xD0_03_00 Definitions {} -> Values;
    0xD0_04_00 Define { page } -> Done;
    0xD0_05_00 Settings {} -> Records;
    0xD0_06_00 Epoch {} -> Long;
    0xD0_07_00 RaiseEpochs { epoch } -> Done;
    0xD0_08_00 Clocks {} -> Values;
    0xD0_09_00 Cut { export } -> Values;
    0xD0_0A_00 Pause [partition] { export, length } -> Value;
    0xD0_0B_00 Resume [partition] { export } -> Done;
}

/// Names the feature of Hazelcast to which an unknown message belongs.
pub(super) fn unsupported(code: u32) -> Error {
    Error::missing_feature(match (code >> 16, code >> 8 & 0xFF) {
        (0x00, 0x02) => "custom credentials",
        (0x00, 0x06 | 0x07) | (0x01, 0x1B | 0x1C) | (0x13, 0x19 | 0x1A) => "partition-lost listeners",
        (0x00, 0x0D) => "user code deployment",
        (0x00, 0x11 | 0x12) => "migration listeners",
        (0x01, 0x14 | 0x15) => "interceptors",
        (0x18, _) => "durable executors",
        (0x1A, _) => "scheduled executors",
        (0x14, _) => "XA transactions",
        (0x13, 0x11) => "JMX beans for caches",
        (0x13, 0x1F | 0x20) => "event journals of caches",
        (0x13, 0x21) => "an expiry policy of an entry's own",
        (0x16, _) => "query caches",
        (0x1B, _) => "dynamic configuration of this kind of structure",
        (0x20, _) => "Management Center",
        (0x21, _) => "SQL of Hazelcast 4, and generated mappings",
        (0x22, _) => "CP management",
        (0xFE, _) => "Jet",
        _ => return Error::missing_feature(format!("message type {code:#08x}")),
    })
}
