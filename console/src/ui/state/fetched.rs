/// The details of whatever is selected. One request is on its way at a time, however fast the selection moves.
#[derive(Debug)]
pub struct Fetched<K, V> {
    answer: Option<(K, Result<V, String>)>,
    loading: Option<K>,
    stale: bool,
}

impl<K, V> Default for Fetched<K, V> {
    fn default() -> Self {
        Self { answer: None, loading: None, stale: false }
    }
}

impl<K: Copy + PartialEq, V> Fetched<K, V> {
    fn answer(&self, key: K) -> Option<&Result<V, String>> {
        self.answer.as_ref().filter(|(held, _)| *held == key).map(|(_, answer)| answer)
    }

    pub fn get(&self, key: K) -> Option<&V> {
        self.answer(key)?.as_ref().ok()
    }

    pub fn error(&self, key: K) -> Option<&str> {
        self.answer(key)?.as_ref().err().map(String::as_str)
    }

    /// Whether to ask for `key` now. If so, it counts as asked for.
    pub fn begin(&mut self, key: K) -> bool {
        let needed = self.loading.is_none() && (self.stale || self.answer(key).is_none());
        if needed {
            self.loading = Some(key);
            self.stale = false;
        }
        needed
    }

    pub fn finish(&mut self, answer: Result<V, String>) {
        self.answer = self.loading.take().map(|key| (key, answer));
    }

    /// Frees the answer, unless it is the one for `key`.
    pub fn keep_only(&mut self, key: Option<K>) {
        self.answer.take_if(|(held, _)| Some(*held) != key);
    }

    /// Has it asked for again if it is one that changed, or if it failed.
    pub fn expire_if(&mut self, changed: impl Fn(K) -> bool) {
        self.stale |= self.loading.is_some_and(&changed)
            || self.answer.as_ref().is_some_and(|(key, answer)| answer.is_err() || changed(*key));
    }
}
