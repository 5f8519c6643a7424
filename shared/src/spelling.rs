//! "Did you mean": finding the word that someone mistyped.

/// The choice that is closest to `typed`, if any is close: within a typo or two, or beginning alike.
pub fn closest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.trim().to_lowercase();
    let most_typos = (typed.len() / 3).clamp(1, 2);
    let score = |choice: &'a str| {
        let lower = choice.to_lowercase();
        let is_typo = strsim::damerau_levenshtein(&typed, &lower) <= most_typos;
        (is_typo, strsim::jaro_winkler(&typed, &lower), choice)
    };
    let close = choices.into_iter().map(score).filter(|(is_typo, likeness, _)| *is_typo || *likeness > 0.8);
    close.max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|(.., choice)| choice)
}
