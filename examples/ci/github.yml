# Copy this to .github/workflows/realism.yml, and put in the address of the repository.
name: realism

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  HF_HUB_CACHE: ${{ github.workspace }}/.realism/models
  REALISM_CACHE_DIR: ${{ github.workspace }}/.realism/cache

jobs:
  realism:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          lfs: true
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: |
          pip install torch --index-url https://download.pytorch.org/whl/cpu
          pip install "pytest-realism @ git+https://example.com/YOUR-COPY/pytest-realism.git"
          # Otherwise the report would call the checkout dirty.
          printf '%s\n' /.realism/ /realism-report/ >> .git/info/exclude

      # actions/cache saves only after a green job, so restoring and saving are separate steps.
      - name: Restore models
        id: models
        uses: actions/cache/restore@v6
        with:
          path: .realism/models
          key: realism-models-
          restore-keys: realism-models-
      - name: Restore features and verdicts
        uses: actions/cache/restore@v6
        with:
          path: .realism/cache
          key: realism-cache-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: realism-cache-

      - name: Run the gates
        timeout-minutes: 120 # on the step, so that the steps below still run
        run: |
          # At each release, commit its report.json under this name.
          if [ -f last-release.json ]; then
            set -- --realism-previous=last-release.json
          else
            echo "::warning::There is no last-release.json, so loosened limits go unnoticed."
          fi
          pytest "$@" --realism-report=realism-report --junitxml=realism-report/junit.xml
        env:
          # Only main may pay for judges over HTTP. A pull request replays their verdicts.
          PYTEST_ADDOPTS: ${{ github.event_name == 'push' && '--realism-live' || '' }}
          ANTHROPIC_API_KEY: ${{ github.event_name == 'push' && secrets.ANTHROPIC_API_KEY || '' }}

      - name: Save features and verdicts
        if: always()
        uses: actions/cache/save@v6
        with:
          path: .realism/cache
          key: realism-cache-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Save models
        if: >-
          always() && steps.models.outputs.cache-matched-key !=
          format('realism-models-{0}', hashFiles('.realism/models/*/snapshots/*/*'))
        uses: actions/cache/save@v6
        with:
          path: .realism/models
          key: realism-models-${{ hashFiles('.realism/models/*/snapshots/*/*') }}
      - name: Export verdicts, because a cache can be evicted
        if: always()
        run: realism cache export realism-report/verdicts.jsonl
      - name: Write the job summary
        if: always()
        run: cat realism-report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the report
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: realism-report-${{ github.run_attempt }}
          path: realism-report
