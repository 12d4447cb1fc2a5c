//! Conversations with the bot: the real workflow and GitHub client, between the fake GitHub and the sandbox.

mod across_stacks;
mod any_text;
mod aws_answers;
mod before_merge;
mod command_line;
mod commands;
mod comment;
mod depth;
mod disclosure;
mod gate;
mod loops;
mod made_up;
mod markers;
mod merging;
mod planning;
mod recovery;
mod replacing;
mod rules;
mod settings_file;
mod side_doors;
mod simulation;
mod spending;
mod stored_formats;
mod unreadable;
mod world;
