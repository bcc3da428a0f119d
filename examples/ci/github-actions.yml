# Copy to .github/workflows/evaluate.yml. It expects eval/dataset.jsonl, eval/metrics.yaml and
# eval/policy.yaml, opengrade among your requirements, and the secret LLM_API_KEY.
name: Evaluate

on:
  pull_request:
  push:
    branches: [main]
  # To accept a change as the new baseline, run this workflow by hand on main.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  evaluate:
    runs-on: ubuntu-latest
    env:
      LLM_MODEL: openai/gpt-6-luna
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
          cache: pip
      - run: pip install -r requirements.txt

      - name: Answer the questions with your application
        run: python eval/answer.py eval/dataset.jsonl > outputs.jsonl

      # A cache entry never changes, so each run saves a new one and restores the newest.
      - name: Restore the judges' replies
        uses: actions/cache/restore@v5
        with:
          path: .opengrade
          key: opengrade-replies-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: opengrade-replies-
      - name: Restore main's run
        uses: actions/cache/restore@v5
        with:
          path: baseline.jsonl.gz
          key: opengrade-baseline-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: opengrade-baseline-

      - name: Score and gate
        continue-on-error: ${{ github.event_name == 'workflow_dispatch' }}
        env:
          LLM_API_KEY: ${{ secrets.LLM_API_KEY }}
        run: |
          baseline=$(test ! -f baseline.jsonl.gz || echo --baseline baseline.jsonl.gz)
          opengrade run eval/dataset.jsonl --outputs outputs.jsonl \
            --metrics eval/metrics.yaml --policy eval/policy.yaml $baseline \
            --name "ci-$GITHUB_RUN_ID" --app-version "$GITHUB_SHA" --json \
            --markdown "$GITHUB_STEP_SUMMARY" --junit junit.xml --html report.html > run.json

      # A run that regressed or shrank leaves the old baseline in place, so a rerun stays red.
      - name: Export main's run
        id: export
        if: ${{ !cancelled() && github.event_name == 'push' }}
        run: opengrade export "ci-$GITHUB_RUN_ID" --as-baseline --output baseline.jsonl.gz
      - name: Accept this run as the baseline
        id: accept
        if: ${{ github.event_name == 'workflow_dispatch' && github.ref == 'refs/heads/main' }}
        run: opengrade export "ci-$GITHUB_RUN_ID" --output baseline.jsonl.gz
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && (steps.export.outcome == 'success' || steps.accept.outcome == 'success') }}
        with:
          path: baseline.jsonl.gz
          key: opengrade-baseline-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/cache/save@v5
        if: always()
        with:
          path: .opengrade
          key: opengrade-replies-${{ github.run_id }}-${{ github.run_attempt }}

      # report.html holds the items' text. Leave it out unless every reader of the repository may see that.
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: opengrade
          path: |
            report.html
            junit.xml
