//! The messages of transactions. Those within one have the transaction's id and a thread before their own fields.

use super::{
    Shape,
    frame::Reader,
    param::{Encode, Wait},
    table::{Form, Table, messages},
};
use crate::*;

messages! { TransactionOp:
    0x15_02_00 Begin { timeout, durability, phases, by } -> Transaction;
    0x15_01_00 Commit { id } -> Done;
    0xD5_01_00 Verify { id } -> Done;
    0x15_03_00 RollBack { id } -> Done;
}

messages! { TransactedOp:
    0x0E_01_00 ContainsKey { key } -> Flag;
    0x0E_02_00 Get { key } -> Value;
    0x0E_03_00 GetForUpdate { key } -> Value;
    0x0E_04_00 MapSize {} -> Count;
    0x0E_05_00 IsEmpty {} -> Flag;
    0x0E_06_00 Put { key, value, ttl } -> Value;
    0x0E_07_00 Set { key, value } -> Done;
    0x0E_08_00 PutIfAbsent { key, value } -> Value;
    0x0E_09_00 Replace { key, value } -> Value;
    0x0E_0A_00 CompareAndSet { key, expected, value } -> Flag;
    0x0E_0B_00 Remove { key } -> Value;
    0x0E_0C_00 Delete { key } -> Done;
    0x0E_0D_00 CompareAndRemove { key, expected } -> Flag;
    0x0E_0E_00 Keys { ; filter = None } -> Values;
    0x0E_0F_00 Keys { filter } -> Values;
    0x0E_10_00 Values { ; filter = None } -> Values;
    0x0E_11_00 Values { filter } -> Values;
    0x0E_12_00 ContainsValue { value } -> Flag;
    0x0F_01_00 PutValue { key, value } -> Flag;
    0x0F_02_00 GetValues { key } -> Values;
    0x0F_03_00 RemoveValues { key } -> Values;
    0x0F_04_00 RemoveValue { key, value } -> Flag;
    0x0F_05_00 CountValues { key } -> Count;
    0x0F_06_00 MultiMapSize {} -> Count;
    0x10_01_00 AddToSet { item } -> Flag;
    0x10_02_00 RemoveFromSet { item } -> Flag;
    0x10_03_00 SetSize {} -> Count;
    0xD6_01_00 IsInSet { item } -> Flag;
    0x11_01_00 AddToList { item } -> Flag;
    0x11_02_00 RemoveFromList { item } -> Flag;
    0x11_03_00 ListSize {} -> Count;
    0x12_01_00 Offer { item, wait as Wait } -> Flag;
    0x12_03_00 Poll { wait as Wait } -> Value;
    0x12_02_00 Poll { ; wait = FOREVER } -> Value;
    0x12_04_00 Peek { wait as Wait } -> Value;
    0x12_05_00 QueueSize {} -> Count;
}
