package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivertype"
)

// Job is the arguments of a piece of background work, kept as JSON. Its kind is
// lower-case words joined by underscores, and has a River queue of its own so
// that no kind starves another.
type Job interface{ Kind() string }

type jobs struct {
	mu       sync.Mutex
	workers  *river.Workers
	queues   map[string]river.QueueConfig
	inserter *river.Client[*sql.Tx]
	log      *slog.Logger
	// inHand holds the IDs of the jobs that this process is doing.
	inHand sync.Map
}

// Work registers the function that does jobs of type J, at most atOnce at a
// time in this process. Call it before StartJobs.
//
// A job is done at least once: again, by any server, after each error, and again if
// its process dies. So work must check, in the store, what is still to do. It has no time limit.
func Work[J Job](s *Store, atOnce int, work func(context.Context, J) error) {
	s.jobs.mu.Lock()
	defer s.jobs.mu.Unlock()
	if s.jobs.workers == nil {
		s.jobs.workers, s.jobs.queues = river.NewWorkers(), map[string]river.QueueConfig{}
	}
	var job J
	s.jobs.queues[job.Kind()] = river.QueueConfig{MaxWorkers: atOnce}
	river.AddWorker(s.jobs.workers, &worker[J]{work: work, jobs: &s.jobs})
}

type worker[J Job] struct {
	river.WorkerDefaults[J]
	work func(context.Context, J) error
	jobs *jobs
}

// Work snoozes a job that fails. Given the error, River would count an attempt
// and in the end discard the job, which leaves a run queued or a cron stopped for good.
func (w *worker[J]) Work(ctx context.Context, job *river.Job[J]) error {
	w.jobs.inHand.Store(job.ID, true)
	defer w.jobs.inHand.Delete(job.ID)
	err := w.work(ctx, job.Args)
	if err == nil {
		return nil
	}
	var past struct{ Snoozes int }
	_ = json.Unmarshal(job.Metadata, &past) // River's own count, which only sets the pause
	if past.Snoozes%60 == 0 && ctx.Err() == nil {
		w.jobs.log.Warn("a job is left for another server, or for later", "kind", job.Kind, "job", string(job.EncodedArgs), "error", err)
	}
	return river.JobSnooze(time.Duration(min(past.Snoozes+1, 60)) * time.Second)
}

// Timeout also keeps River from rescuing a job by its age. RescueJobs goes by its owner.
func (*worker[J]) Timeout(*river.Job[J]) time.Duration { return -1 }

// Enqueue adds a job that exists only if the transaction commits. It is done by
// a server, not before at; the zero time means at once.
func (t *Tx) Enqueue(ctx context.Context, job Job, at time.Time) error {
	client, err := t.store.jobInserter()
	if err != nil {
		return err
	}
	_, err = client.InsertTx(ctx, t.tx, job, &river.InsertOpts{Queue: job.Kind(), ScheduledAt: at})
	return failure(err)
}

func (s *Store) jobInserter() (_ *river.Client[*sql.Tx], err error) {
	s.jobs.mu.Lock()
	defer s.jobs.mu.Unlock()
	if s.jobs.inserter == nil {
		s.jobs.inserter, err = river.NewClient(s.jobDriver(), &river.Config{Logger: slog.New(slog.DiscardHandler)})
	}
	return s.jobs.inserter, err
}

func (s *Store) jobDriver() riverdriver.Driver[*sql.Tx] {
	if s.postgres {
		return riverdatabasesql.New(s.writes)
	}
	return riversqlite.New(s.writes)
}

// StartJobs starts the registered workers. Stop takes no more jobs and waits for
// those in hand; when its context ends it cancels theirs, and waits for that.
func (s *Store) StartJobs(ctx context.Context, log *slog.Logger) (stop func(context.Context), err error) {
	poll := time.Second // River's SQLite driver hears of new jobs by itself, and its database/sql one does not
	if s.postgres {
		poll = 250 * time.Millisecond
	}
	s.jobs.log = log
	client, err := river.NewClient(s.jobDriver(), &river.Config{
		ID: s.Owner(), Logger: log, Workers: s.jobs.workers, Queues: s.jobs.queues,
		FetchCooldown: 5 * time.Millisecond, FetchPollInterval: poll,
		// What a job did is in our own tables.
		CompletedJobRetentionPeriod: time.Minute,
	})
	if err == nil {
		err = s.RescueJobs(ctx)
	}
	if err == nil {
		err = client.Start(context.WithoutCancel(ctx))
	}
	if err != nil {
		return nil, fmt.Errorf("start the job queue: %w", err)
	}
	return func(ctx context.Context) {
		if client.Stop(ctx) != nil {
			_ = client.StopAndCancel(context.WithoutCancel(ctx)) // fails only when its context ends
		}
	}, nil
}

// RescueJobs puts back in their queues the jobs of dead processes, and those that
// this one lost track of because the database went away as it took or finished them.
func (s *Store) RescueJobs(ctx context.Context) error {
	client, err := s.jobInserter()
	if err != nil {
		return err
	}
	running, err := client.JobList(ctx, river.NewJobListParams().States(rivertype.JobStateRunning).First(10_000))
	if err != nil {
		return failure(err)
	}
	for _, job := range running.Jobs {
		owner := job.AttemptedBy[len(job.AttemptedBy)-1]
		alive, err := s.Alive(ctx, owner)
		if owner == s.owner && time.Since(*job.AttemptedAt) > rejoinGrace {
			_, alive = s.jobs.inHand.Load(job.ID)
		}
		if err == nil && !alive {
			err = s.Write(ctx, func(tx *Tx) error {
				_, err := tx.exec(ctx, "jobs.rescue", job.ID, job.Attempt)
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
