//! Chooses the strategy of each run from what the runs before it have shown.
//!
//! Some runs survey which instructions touch what threads share. Most others set a trap at one of
//! those, the most suspect first, and some are left to chance, for what no survey can see.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use backspool_recorder::strategy::{Site, Strategy, Subject, Trap};
use backspool_recorder::{Findings, Random};

use super::suspicion::Judge;

/// A survey slows a run by about half a microsecond for each access.
const SURVEY_LENGTH: u64 = 1_500_000;
/// About how many ticks a program counts in a microsecond.
const TICK_RATE: u64 = 100;
const SHORTEST_PATIENCE: Duration = Duration::from_millis(1);
const LONGEST_PATIENCE: Duration = Duration::from_secs(2);
const MOST_PARTNERS: usize = 32;

#[derive(Default)]
struct Candidate {
    weight: f64,
    hits: u32,
    is_in_handler: bool,
    /// Each with whether the two meet through the kernel.
    partners: BTreeMap<Site, bool>,
    tries: u32,
}

#[derive(Default)]
pub struct Learner {
    judge: Judge,
    candidates: BTreeMap<Site, Candidate>,
    schedules: HashSet<u64>,
    /// How long a run takes when nothing holds it up.
    fastest: Option<Duration>,
    surveys: u32,
}

/// A strategy that only gives threads random priorities.
pub fn calm() -> Strategy {
    Strategy { patience: 1, ..Strategy::default() }
}

fn fraction(random: &mut Random) -> f64 {
    random.below(1 << 30) as f64 / f64::from(1 << 30)
}

impl Learner {
    pub fn schedules(&self) -> usize {
        self.schedules.len()
    }

    /// How many sites it has found at which threads or processes meet.
    pub fn sites(&self) -> usize {
        self.candidates.values().filter(|candidate| !candidate.partners.is_empty()).count()
    }

    pub fn learn(&mut self, findings: Findings, time: Duration) {
        self.schedules.insert(findings.schedule);
        self.fastest = Some(self.fastest.map_or(time, |fastest| fastest.min(time)));
        for (id, path) in &findings.files {
            self.judge.add_file(*id, path);
        }
        let mut users: HashMap<u32, Vec<(Site, Subject)>> = HashMap::new();
        for sighting in &findings.sightings {
            let weigh = || Candidate { weight: self.judge.weigh(sighting), ..Candidate::default() };
            let candidate = self.candidates.entry(sighting.site).or_insert_with(weigh);
            candidate.hits = candidate.hits.max(sighting.hits);
            candidate.is_in_handler |= sighting.is_in_handler;
            candidate.partners.extend(sighting.partners.iter().map(|&partner| (partner, false)));
            for &subject in &sighting.subjects {
                users.entry(subject.name).or_default().push((sighting.site, subject));
            }
        }
        for users in users.values().filter(|users| users.iter().any(|(_, subject)| subject.writes))
        {
            for (site, own) in users {
                let conflicts = users
                    .iter()
                    .filter(|(_, other)| other.actor != own.actor && (own.writes || other.writes));
                let partners = conflicts.take(MOST_PARTNERS).map(|&(partner, _)| (partner, true));
                self.candidates.entry(*site).or_default().partners.extend(partners);
            }
        }
    }

    /// Memory that is only ever shared with an allocator was most likely just used again.
    fn suspicion(&self, candidate: &Candidate) -> f64 {
        let partners = candidate.partners.keys().filter_map(|site| self.candidates.get(site));
        candidate.weight * partners.map(|partner| partner.weight).fold(0.02, f64::max).powf(0.3)
    }

    /// The most suspect site of those that have been tried least.
    fn trap(&mut self, random: &mut Random) -> Option<Trap> {
        let usable = self.candidates.iter().filter(|(_, candidate)| !candidate.partners.is_empty());
        let scored = usable.map(|(&site, candidate)| {
            (
                site,
                self.suspicion(candidate) * (0.5 + fraction(random))
                    / f64::from(1 + candidate.tries).powf(1.5),
            )
        });
        let (site, _) = scored.max_by(|one, other| one.1.total_cmp(&other.1))?;
        let candidate = &self.candidates[&site];
        let partners = candidate.partners.iter().filter_map(|(site, &is_external)| {
            Some((*site, self.candidates.get(site)?, is_external))
        });
        let scored = partners.map(|partner| (partner, partner.1.weight.sqrt() * fraction(random)));
        let ((partner, other, is_external), _) =
            scored.max_by(|one, other| one.1.total_cmp(&other.1))?;
        let is_first_try = candidate.tries == 0;
        let waits = !other.is_in_handler && (is_first_try || !random.one_in(3));
        let trap = Trap {
            site,
            partner: if waits { partner } else { Site::default() },
            skip: if is_first_try || random.one_in(3) {
                0
            } else {
                random.below(candidate.hits.into()) as u32
            },
            is_after: !is_first_try && random.one_in(3),
            is_external: is_external || other.is_in_handler,
        };
        self.candidates.get_mut(&site)?.tries += 1;
        Some(trap)
    }

    /// The strategy for the run that is so many after the first.
    pub fn choose(&mut self, number: u64, seed: u64) -> Strategy {
        let mut random = Random::new(seed, 0);
        let usual = self.fastest.unwrap_or_default();
        let patience = usual.clamp(SHORTEST_PATIENCE, LONGEST_PATIENCE).as_nanos() as u64;
        let mut strategy =
            Strategy { patience, outlasts_timeouts: random.one_in(8), ..Strategy::default() };
        if number == 0 {
            return Strategy { reports: true, ..calm() };
        }
        // Other schedules take other paths, so surveys go on, ever more rarely.
        if number <= 2 || number.is_power_of_two() && number > 4 || number.is_multiple_of(48) {
            self.surveys += 1;
            let is_long = usual > Duration::from_millis(50) && self.surveys > 1;
            let survey_delay = if is_long && !random.one_in(3) {
                random.magnitude(usual.as_micros() as u64 * TICK_RATE)
            } else {
                0
            };
            let switch_odds = if self.surveys == 1 { 0 } else { 1 + random.magnitude(16) as u32 };
            return Strategy {
                survey_length: SURVEY_LENGTH,
                survey_delay,
                reports: true,
                switch_odds,
                outlasts_timeouts: false,
                ..strategy
            };
        }
        let Some(trap) = (!number.is_multiple_of(7)).then(|| self.trap(&mut random)).flatten()
        else {
            let (switch_odds, hold_odds) =
                (random.magnitude(64) as u32, 2 * random.magnitude(64) as u32);
            return Strategy { switch_odds, hold_odds, ..strategy };
        };
        strategy.traps[0] = trap;
        // What one trap has not found by now may take two, or a restless schedule around it.
        if self.candidates[&trap.site].tries > 2 {
            strategy.traps[1] =
                random.one_in(2).then(|| self.trap(&mut random)).flatten().unwrap_or_default();
            strategy.switch_odds = if random.one_in(3) { random.magnitude(32) as u32 } else { 0 };
        }
        strategy
    }
}
