//! Each embedding across the steps of a run.

mod reply;

use std::collections::HashMap;
use std::rc::Rc;

pub use reply::{Series, TrendPoint, Trends};
use serde::{Deserialize, Serialize};

use super::turnover::{self, Wanted};
use crate::engine::run::{RunStep, bytes_of};
use crate::engine::{At, CommandLine, Job, Query};
use crate::job::profile::{self, Profile};
use crate::job::turnover::Turnover;
use crate::{Result, bail};

/// Measures embeddings at every finished step of a run. A step that has been measured is read again only to be compared
/// with a new one.
#[derive(Default, Serialize, Deserialize)]
pub struct Trend {
    /// Any of its steps.
    pub at: At,
    /// Only this table or tensor.
    pub name: Option<String>,
}

/// The embeddings of one step: each one's stored name, what to call it, and its figures.
type Profiles = Vec<(String, String, Result<Profile>)>;

/// The training step of the checkpoint at `at`, and the profiles of its `wanted` embeddings. Their `turnovers` may have the norms.
async fn profiles(
    job: &Job,
    at: &At,
    wanted: Wanted<'_>,
    turnovers: &HashMap<&str, &Turnover>,
) -> Result<Rc<(Option<u64>, Profiles)>> {
    let measure = async |job: &Job| {
        let checkpoint = job.checkpoint_without_notes(at).await?;
        if let Some(gap) = checkpoint.bundle.gaps.first() {
            return Err(gap.clone());
        }
        let names: Vec<&str> = checkpoint
            .items()
            .filter(|item| wanted.has(&checkpoint, *item))
            .map(|item| item.name())
            .collect();
        let norms = |name: &str| turnovers.get(name)?.change.as_ref().ok()?.as_ref()?.norms;
        let tables =
            names.iter().map(|name| Ok((checkpoint.table(name)?, norms(name)))).collect::<Result<_>>()?;
        let part = job.apart();
        let profiles = profile::of_all(&part.context, tables).await;
        job.rejoin(&part).await?;
        let named =
            |(name, profile): (&str, _)| (name.into(), checkpoint.aliases.shown(name).into(), profile);
        Ok((checkpoint.step, names.into_iter().zip(profiles).map(named).collect()))
    };
    job.result(&(at.bare(), wanted), measure).await
}

/// Passes on what ends the whole job, and keeps any other error for the figures that it concerns.
fn unless_fatal<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(reason) if reason.is_read_failure() => Err(reason),
        other => Ok(other),
    }
}

impl Trends {
    /// Adds `step`, which comes after the one `before`.
    async fn add(
        &mut self,
        job: &Job,
        before: Option<&At>,
        step: &RunStep,
        wanted: Wanted<'_>,
    ) -> Result<()> {
        let at = self.steps.len();
        let turnovers = match before {
            Some(before) => unless_fatal(turnover::between(job, [before, &step.at], wanted).await)?,
            None => Ok(Rc::default()),
        };
        // A matrix with several inputs is there for each, and goes by the first.
        let by_name: HashMap<&str, _> = turnovers
            .iter()
            .flat_map(|all| all.iter().rev())
            .filter(|one| one.pair.present[1])
            .map(|one| (&*one.pair.name, one))
            .collect();
        let measured = unless_fatal(profiles(job, &step.at, wanted, &by_name).await)?;
        self.steps.push((
            step.at.label.clone(),
            measured.as_ref().map_or(step.candidate.step, |measured| measured.0),
        ));
        let is_going_on = |series: &&mut Series| series.points.last().is_some_and(|last| last.at + 1 == at);
        let (_, profiles) = match &measured {
            Ok(measured) => &**measured,
            Err(reason) => {
                let unknown = TrendPoint { at, doubt: Some(reason.clone()), ..TrendPoint::default() };
                self.embeddings
                    .iter_mut()
                    .filter(is_going_on)
                    .for_each(|series| series.points.push(unknown.clone()));
                job.note([format!("{} cannot be measured: {reason}", step.at.label)]);
                return Ok(());
            }
        };
        for turnover in turnovers.iter().flat_map(|all| all.iter()) {
            job.note(turnover.rekeying.as_ref().map(|moved| {
                format!(
                    "In {}, {} has other rows for {}, than before.",
                    step.at.label,
                    turnover.pair.shown_name(),
                    moved.values_text()
                )
            }));
        }
        let mut numbers: HashMap<String, usize> = self
            .embeddings
            .iter()
            .enumerate()
            .map(|(number, series)| (series.shown_name.clone(), number))
            .collect();
        for (name, shown_name, profile) in profiles {
            let mut point = TrendPoint::of(at, profile);
            match (&turnovers, by_name.get(&**name).map(|turnover| &turnover.change)) {
                (Err(reason), _) | (_, Some(Err(reason))) => {
                    point
                        .doubt
                        .get_or_insert_with(|| reason.clone().within("not compared with the step before"));
                }
                (_, Some(Ok(Some(change)))) => {
                    point.added = Some(change.added);
                    point.removed = Some(change.removed);
                    point.drift = change.scale.drift();
                }
                (_, Some(Ok(None))) => (point.added, point.removed) = (point.rows, Some(0)),
                (_, None) => {}
            }
            let number = *numbers.entry(shown_name.clone()).or_insert(self.embeddings.len());
            if number == self.embeddings.len() {
                self.embeddings.push(Series {
                    name: String::new(),
                    shown_name: shown_name.clone(),
                    points: Vec::new(),
                });
            }
            self.embeddings[number].name.clone_from(name);
            self.embeddings[number].points.push(point);
        }
        let gone = turnovers.iter().flat_map(|all| all.iter()).filter(|one| !one.pair.present[1]);
        for number in gone.filter_map(|gone| numbers.get(gone.pair.alias.as_ref().unwrap_or(&gone.pair.name)))
        {
            let points = &mut self.embeddings[*number].points;
            let removed = points.last().and_then(|last| last.rows);
            points.push(TrendPoint {
                at,
                rows: Some(0),
                added: Some(0),
                removed,
                non_finite: Some(0),
                ..TrendPoint::default()
            });
        }
        Ok(())
    }
}

impl TrendPoint {
    fn of(at: usize, profile: &Result<Profile>) -> Self {
        match profile {
            Ok(Profile { rows, non_finite, norms, untrained }) => Self {
                at,
                rows: Some(*rows),
                norms: *norms,
                non_finite: Some(*non_finite),
                untrained: untrained.clone().ok().flatten(),
                doubt: untrained.clone().err(),
                ..Self::default()
            },
            Err(reason) => Self { at, doubt: Some(reason.clone()), ..Self::default() },
        }
    }
}

impl Trend {
    /// What the latest of `steps` that has the named table or tensor calls it.
    async fn shown_name(&self, job: &Job, steps: &[RunStep]) -> Result<Option<String>> {
        let Some(given) = &self.name else { return Ok(None) };
        let mut failure = None;
        for step in steps.iter().rev() {
            let found = job.checkpoint_without_notes(&step.at).await.and_then(|checkpoint| {
                let table = checkpoint.table(job.full_name(&checkpoint, given))?;
                Ok((table.vectors().map(drop), table.shown_name().to_owned()))
            });
            match unless_fatal(found)? {
                Ok((has_vectors, name)) => return has_vectors.map(|()| Some(name)),
                Err(reason) => failure = failure.or(Some(reason)),
            }
            job.close(&step.at).await?;
        }
        failure.map_or(Ok(None), Err)
    }
}

impl Query for Trend {
    type Reply = Trends;

    fn command(&self) -> Option<CommandLine> {
        match &self.name {
            Some(name) => CommandLine::of_table("trend", &self.at.table(name)),
            None => CommandLine::of_checkpoint("trend", &self.at),
        }
    }

    async fn answer(self, job: &Job) -> Result<Trends> {
        let (steps, unfinished): (Vec<_>, Vec<_>) =
            job.run_of(&self.at).await?.into_iter().partition(|step| step.candidate.is_finished());
        job.note(
            unfinished
                .iter()
                .map(|step| format!("Left out, because its save is unfinished: {}", step.at.label)),
        );
        let name = self.shown_name(job, &steps).await?;
        let wanted = name.as_deref().map_or(Wanted::Embeddings, Wanted::Only);
        let mut trends = Trends::default();
        for (number, step) in steps.iter().enumerate() {
            if name.is_none() {
                job.context.progress.expect(bytes_of(&steps[number..]));
            }
            let before = number.checked_sub(1).map(|before| &steps[before].at);
            trends.add(job, before, step, wanted).await?;
            job.offer_partial(|| trends.clone());
            if let Some(before) = before.filter(|before| before.label != self.at.label) {
                job.close(before).await?;
            }
        }
        if trends.embeddings.is_empty() {
            bail!(
                NotFound,
                "no step of {} has a table, or a matrix that is known to be an embedding. Name a tensor",
                self.at.label
            );
        }
        Ok(trends)
    }
}
