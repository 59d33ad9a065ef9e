// Package beamx has what Beam Go lacks: coders for users' types, blocks of elements, state in shards, and an unbounded
// source. Its packages may import base, aggregate, core, runner/cause, eventtime and triggers.
package beamx
