rules:
  unpinned-uses:
    config:
      policies:
        # These publishers' actions follow their major version. OWNER stands for this repository in the examples.
        actions/*: ref-pin
        aws-actions/*: ref-pin
        mamba-org/*: ref-pin
        OWNER/carina-bot: ref-pin
