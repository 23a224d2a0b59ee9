//! The keys and members of Redisson's `RDelayedQueue`.

const TIMEOUT_SET: &str = "redisson_delay_queue_timeout:";
const LIST: &str = "redisson_delay_queue:";

/// Whether `key` names the sorted set that holds a delayed queue's elements by due time.
pub(super) fn is_timeout_set(key: &str) -> bool {
    key.contains(TIMEOUT_SET)
}

/// If `key` names the list that holds the same elements without times, the name of that set.
pub(super) fn timeout_set_of_list(key: &str) -> Option<String> {
    key.contains(LIST).then(|| key.replacen(LIST, TIMEOUT_SET, 1))
}

/// The element in a member, which is a random id, the element's length and then the element.
///
/// The id is a byte that gives its length and then that many bytes, or in older versions of
/// Redisson a number of eight bytes.
pub(super) fn element(member: &[u8]) -> Option<&[u8]> {
    let id_lengths = [1 + usize::from(*member.first()?), 8];
    id_lengths.into_iter().find_map(|id_length| {
        let (length, element) = member.get(id_length..)?.split_first_chunk()?;
        (u64::from_le_bytes(*length) == element.len() as u64).then_some(element)
    })
}
