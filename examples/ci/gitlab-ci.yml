# Add to .gitlab-ci.yml. It expects eval/dataset.jsonl, eval/metrics.yaml and eval/policy.yaml,
# opengrade among your requirements, and the masked variable LLM_API_KEY.
evaluate:
  image: python:3.13
  variables:
    LLM_MODEL: openai/gpt-6-luna
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      variables: {BASELINE_POLICY: pull}
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      variables: {BASELINE_POLICY: pull-push}
  # Without `unprotect`, a merge request cannot read what the protected default branch saved.
  cache:
    - key: opengrade-replies-$CI_COMMIT_REF_SLUG
      fallback_keys: [opengrade-replies-$CI_DEFAULT_BRANCH]
      paths: [.opengrade]
      unprotect: true
      when: always
    - key: opengrade-baseline
      paths: [baseline.jsonl.gz]
      policy: $BASELINE_POLICY
      unprotect: true
      when: always
  before_script:
    - pip install -r requirements.txt
    - python eval/answer.py eval/dataset.jsonl > outputs.jsonl
  script:
    - |
      baseline=$(test ! -f baseline.jsonl.gz || echo --baseline baseline.jsonl.gz)
      opengrade run eval/dataset.jsonl --outputs outputs.jsonl \
        --metrics eval/metrics.yaml --policy eval/policy.yaml $baseline \
        --name "ci-$CI_JOB_ID" --app-version "$CI_COMMIT_SHA" --json \
        --markdown summary.md --junit junit.xml --html report.html > run.json
  # A run that regressed or shrank leaves the old baseline in place, so a rerun stays red.
  after_script:
    - |
      if [ "$BASELINE_POLICY" = pull-push ]; then
        opengrade export "ci-$CI_JOB_ID" --as-baseline --output baseline.jsonl.gz
      fi
  # report.html holds the items' text. Leave it out unless every reader of the project may see that.
  artifacts:
    when: always
    expose_as: opengrade report
    paths: [report.html, summary.md]
    reports:
      junit: junit.xml

# Start this by hand to accept a change as the new baseline.
accept-baseline:
  extends: evaluate
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
      allow_failure: true
      variables: {BASELINE_POLICY: pull-push}
  after_script:
    - opengrade export "ci-$CI_JOB_ID" --output baseline.jsonl.gz
