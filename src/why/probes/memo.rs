//! Answers that are read once, however many ask for them.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use tokio::sync::OnceCell;

pub struct Memo<K, V>(RefCell<BTreeMap<K, Rc<OnceCell<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Ord, V: Clone> Memo<K, V> {
    /// Whoever asks while the first `read` is under way waits for that one.
    pub async fn get<F: Future<Output = V>>(&self, key: K, read: impl FnOnce() -> F) -> V {
        let cell = self.0.borrow_mut().entry(key).or_default().clone();
        // The box keeps the room for a request out of the many futures that never make one.
        cell.get_or_init(|| Box::pin(read())).await.clone()
    }
}
