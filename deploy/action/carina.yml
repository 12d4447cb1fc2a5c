# Copy this to .github/workflows/carina.yml. Replace OWNER with the owner of the carina-bot repository that you use,
# and `main` with your default branch.
# Set the repository variables CARINA_PLAN_ROLE, CARINA_APPLY_ROLE and CARINA_REGION.
name: Carina

on:
  pull_request:
    types: [opened, reopened, synchronize, edited, ready_for_review, closed]
  merge_group:
  push:
    branches: [main]
  # Nothing of the pull request is checked out or run, and a command needs write access.
  issue_comment: # zizmor: ignore[dangerous-triggers]
    types: [created]
  # A merge made with GITHUB_TOKEN starts no run. The workflow that merges sends this to have it applied.
  repository_dispatch:
    types: [carina]
  schedule:
    - cron: '17 6 * * *'
  workflow_dispatch:
    inputs:
      stacks:
        description: The stacks to apply. Leave it empty for all that are waiting.
      allow-destroy:
        description: Allow destroying what holds data
        type: boolean

permissions: {}

# A push cancels its pull request's older plan. Applies are never cancelled: the state's lock puts them in order.
concurrency:
  group: carina-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  carina:
    # A merge is applied by its push, whose workflow the pull request's author cannot edit.
    if: >-
      (github.event_name != 'issue_comment' || contains(github.event.comment.body, '/carina')) &&
      (github.event.action != 'closed' ||
        (!github.event.pull_request.merged && github.event.pull_request.head.repo.full_name == github.repository))
    runs-on: ubuntu-latest
    permissions:
      checks: write
      contents: read
      id-token: write
      issues: write
      pull-requests: write
    env:
      # Only these runs use the default branch's workflow, so only they get the apply role.
      MAY_APPLY: ${{ github.event_name != 'pull_request' && github.event_name != 'merge_group' }}
    steps:
      # Forks and Dependabot get no credentials, and so a preview.
      - if: >-
          github.event_name != 'pull_request' ||
          (github.event.pull_request.head.repo.full_name == github.repository &&
            github.event.pull_request.user.login != 'dependabot[bot]')
        uses: aws-actions/configure-aws-credentials@v6
        with:
          aws-region: ${{ vars.CARINA_REGION }}
          role-duration-seconds: 21600
          role-to-assume: ${{ env.MAY_APPLY == 'true' && vars.CARINA_APPLY_ROLE || vars.CARINA_PLAN_ROLE }}
      - uses: OWNER/carina-bot@v0.2.0
        with:
          # A job that can apply still plans as the plan role, since what it plans may be unreviewed.
          plan-role: ${{ env.MAY_APPLY == 'true' && vars.CARINA_PLAN_ROLE || '' }}
          # For a provider's assume_role, add `plan-instead: ROLE=READ_ONLY_ROLE`.
          apply-role: ${{ vars.CARINA_APPLY_ROLE }}
          # Optional: a Slack or plain webhook that is told of applies and drift.
          notify-url: ${{ env.MAY_APPLY == 'true' && secrets.CARINA_NOTIFY_URL || '' }}
