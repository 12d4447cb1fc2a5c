name: carina-bot
description: Plans Carina pull requests and applies them on merge
branding:
  icon: git-pull-request
  color: blue

inputs:
  token:
    description: The token that reads the repository and posts comments, checks and drift issues.
    default: ${{ github.token }}
  token-login:
    description: The name under which the token's comments appear. Set it if you give another token.
    default: github-actions[bot]
  records:
    description: Where reviews, holds and history are kept, as s3://BUCKET/PREFIX. By default, under carina-bot/ in each state's bucket.
  allowed-env:
    description: The variables that env() may read, separated by commas or lines.
  module-repositories:
    description: The repositories that modules and submodules may come from, such as acme/modules or acme/*, separated by commas or lines.
  plan-role:
    description: The ARN of a read-only role that every plan assumes. Set it in a job whose own credentials can apply.
  plan-instead:
    description: For each role that a provider's assume_role names, the read-only role that plans assume in its place, as ARN=ARN, separated by commas or lines.
  apply-role:
    description: The ARN of the role that applies. A plan then says which permissions that role lacks.
  policy-dir:
    description: A folder of .rego files that judge every change, besides the repository's own. An earlier step must put it there.
  notify-url:
    description: A Slack or plain webhook that is told of every apply and all drift. Take it from a secret.
  notify-format:
    description: What that webhook takes, as json or slack. By default slack at hooks.slack.com, and json elsewhere.
  notify-secret:
    description: The key with which the JSON is signed. Take it from a secret.
  ca-file:
    description: Certificate authorities to trust besides the system's, in PEM form, for GitHub, git and notifications.
  releases-from:
    description: The repository whose releases are downloaded, such as https://github.com/OWNER/carina-bot. Enterprise Server and ghe.com need it.
  binary:
    description: A carina-bot binary to run. By default a version's tag, or its commit, downloads that release, and any other ref is built.

outputs:
  result:
    description: One of success, waiting, failure, interrupted and skipped.
    value: ${{ steps.run.outputs.result }}
  has-changes:
    description: Whether the plan changes anything, as true or false.
    value: ${{ steps.run.outputs.has-changes }}
  create:
    description: How many resources the plan creates.
    value: ${{ steps.run.outputs.create }}
  update:
    description: How many resources the plan updates in place.
    value: ${{ steps.run.outputs.update }}
  replace:
    description: How many resources the plan replaces.
    value: ${{ steps.run.outputs.replace }}
  delete:
    description: How many resources the plan deletes.
    value: ${{ steps.run.outputs.delete }}
  plan-json-file:
    description: The path of the plan as JSON. It is empty if this run made no plan.
    value: ${{ steps.run.outputs.plan-json-file }}
  applied-stacks:
    description: The stacks that were applied, as a JSON list.
    value: ${{ steps.run.outputs.applied-stacks }}
  waiting-stacks:
    description: The stacks whose apply waits, as a JSON list.
    value: ${{ steps.run.outputs.waiting-stacks }}
  failed-stacks:
    description: The stacks whose apply failed, as a JSON list.
    value: ${{ steps.run.outputs.failed-stacks }}
  created:
    description: How many resources the applies created.
    value: ${{ steps.run.outputs.created }}
  updated:
    description: How many resources the applies updated.
    value: ${{ steps.run.outputs.updated }}
  deleted:
    description: How many resources the applies deleted.
    value: ${{ steps.run.outputs.deleted }}

runs:
  using: composite
  steps:
    - id: find
      name: Find carina-bot
      shell: bash
      env:
        GIVEN_BINARY: ${{ inputs.binary }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
        RELEASES_FROM: ${{ inputs.releases-from }}
      run: '"$GITHUB_ACTION_PATH/scripts/action-binary" find'

    # Saved at once, and not at the job's end, so that a failing plan does not cost the next run a build.
    # A policy that actions be pinned by SHA covers these steps too, even when they are skipped.
    - id: cached
      if: steps.find.outputs.build-key
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.find.outputs.path }}
        key: ${{ steps.find.outputs.build-key }}
    - name: Build carina-bot
      if: steps.find.outputs.build-key && steps.cached.outputs.cache-hit != 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action-binary" build'
    # A comment's run may not save a cache.
    - if: steps.find.outputs.build-key && steps.cached.outputs.cache-hit != 'true' && github.event_name != 'issue_comment'
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.find.outputs.path }}
        key: ${{ steps.find.outputs.build-key }}

    # The runner signals only the step's first process, so that must be the binary.
    - id: run
      name: Run carina-bot
      shell: bash
      env:
        CARINA_BINARY: ${{ steps.find.outputs.path }}
        GITHUB_TOKEN: ${{ inputs.token }}
        CARINA_TOKEN_LOGIN: ${{ inputs.token-login }}
        CARINA_RECORDS: ${{ inputs.records }}
        CARINA_ALLOWED_ENV: ${{ inputs.allowed-env }}
        CARINA_MODULE_REPOSITORIES: ${{ inputs.module-repositories }}
        CARINA_POLICY_DIR: ${{ inputs.policy-dir }}
        CARINA_PLAN_ROLE: ${{ inputs.plan-role }}
        CARINA_PLAN_INSTEAD: ${{ inputs.plan-instead }}
        CARINA_APPLY_ROLE: ${{ inputs.apply-role }}
        CARINA_CA_FILE: ${{ inputs.ca-file }}
        CARINA_NOTIFY_URL: ${{ inputs.notify-url }}
        CARINA_NOTIFY_FORMAT: ${{ inputs.notify-format }}
        CARINA_NOTIFY_SECRET: ${{ inputs.notify-secret }}
      run: |
        printf '%s\n' "$CARINA_NOTIFY_URL" "$CARINA_NOTIFY_SECRET" | tr '\r' '\n' | sed -n 's/%/%25/g; /[^[:space:]]/s/^/::add-mask::/p'
        exec "$CARINA_BINARY" action
