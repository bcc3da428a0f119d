# make test            run the tests, in an environment made from requirements.lock
# make lint            ruff, mypy, import-linter and cfn-lint
# make docs            write the generated pages again
# make site            build the manual as a site with search, in site/
# make lock            pin the libraries again, after a change to pyproject.toml
# make check-install   install the wheel and the git URL elsewhere, and run the example
# make check-bundles   validate the template, build the Lambda bundles, and test them
#
# All need uv. `sam build` calls the build-* targets, which also need Python 3.13.

PYTHON ?= .venv/bin/python
PYTHON313 ?= python3.13
INSTALLS ?= wheel:3.11 git:3.11 wheel:3.13 git:3.13
PLATFORM ?= aarch64-manylinux_2_28
TARGET = --python-version 3.13 --python-platform $(PLATFORM)
LIBRARIES = .aws-sam/libraries/$(PLATFORM)

.PHONY: test lint docs site check-install check-bundles lock
.SECONDARY:

# Many tests start the command, which must not compile it anew. Many also wait, hence three workers.
test: .venv/.locked
	.venv/bin/python -m compileall -q src
	.venv/bin/pytest --numprocesses 3

lint: .venv/.locked
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/cfn-lint template.yaml

docs:
	.venv/bin/opengrade evaluators --markdown > docs/reference/evaluators.md
	$(PYTHON) -m opengrade.web.openapi > docs/reference/openapi.json
	$(PYTHON) -m opengrade.cli.command_reference > docs/reference/commands.md

# A link to a page, a heading or a file that does not exist fails the build.
site: .venv/.locked
	.venv/bin/sphinx-build --quiet --fail-on-warning --fresh-env docs site

.venv/.locked: requirements.lock pyproject.toml
	uv venv --quiet --allow-existing .venv
	uv pip install --quiet --python .venv --compile-bytecode --requirement requirements.lock
	uv pip install --quiet --python .venv --no-deps --editable .
	touch $@

check-install:
	.ci/check-install $(INSTALLS)

check-bundles:
	sam validate --lint --region us-east-1
	sam build
	$(PYTHON) -m pytest tests/bundles/check_bundles.py

# Only the functions that call judges get LiteLLM.
build-ScoreFunction build-LiveFunction: bundle-scoring ;
build-ApiFunction build-PlanFunction build-FinalizeFunction: bundle-service ;
build-RecoverFunction build-WorkerFunction: bundle-service ;

bundle-%: $(LIBRARIES)/%/.complete
	@test -n "$(ARTIFACTS_DIR)" || { echo "Set ARTIFACTS_DIR to the folder to build in."; exit 2; }
	mkdir -p "$(ARTIFACTS_DIR)/functions"
	cp -Rp $(LIBRARIES)/$*/* "$(ARTIFACTS_DIR)"
	cp functions/*.py "$(ARTIFACTS_DIR)/functions"
	uv pip install --quiet $(TARGET) --target "$(ARTIFACTS_DIR)" --link-mode copy --no-deps \
		--reinstall-package opengrade . --requirement functions/plugins.txt
	cd "$(ARTIFACTS_DIR)" && rm -rf bin .lock opengrade/sandbox opengrade/_shipped opengrade-*/direct_url.json opengrade-*/uv_*.json
	$(COMPILE) "$(ARTIFACTS_DIR)/opengrade" "$(ARTIFACTS_DIR)/functions"

# A function's folder is read-only, so without bytecode every cold start compiles all that it
# imports. Zipping changes file times, hence hashes that go unchecked.
COMPILE = $(PYTHON313) -m compileall -qq -j 0 --invalidation-mode unchecked-hash

# botocore describes every AWS service; these are the ones that we, or LiteLLM, call.
SERVICES = bedrock.*|dynamodb|events|s3|sagemaker-runtime|scheduler|secretsmanager|sqs|stepfunctions|sts|xray
# LiteLLM whole is over Lambda's size limit. It goes without its proxy server, but for the modules
# that calls import, and like OpenAI's library it keeps its bytecode and not its source.
PROXY_KEPT = /proxy/(__init__|_types|guardrails/__init__|guardrails/exception_utils)\.py$$
define slim_litellm
	find $(1)/litellm/proxy -type f | grep -Ev '$(PROXY_KEPT)' | tr '\n' '\0' | xargs -0 rm
	find $(1)/litellm/proxy -type d -empty -delete
	$(COMPILE) -b $(1)/litellm $(1)/openai
	find $(1)/litellm $(1)/openai -name '*.py' -delete
endef

$(LIBRARIES)/%/.complete: functions/locks/%.lock Makefile
	rm -rf $(@D)
	uv pip install --quiet $(TARGET) --target $(@D) --link-mode copy --only-binary :all: --no-deps \
		--requirement $<
	rm -rf $(@D)/bin
	find $(@D) -type d -name tests -prune -exec rm -rf {} +
	find $(@D) -name '*.pyi' -delete
	$(if $(filter scoring,$*),$(call slim_litellm,$(@D)))
	ls -d $(@D)/botocore/data/*/ | grep -Ev '/data/($(SERVICES))/$$' | xargs rm -rf
	$(COMPILE) $(@D)
	touch $@

lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml --output-file requirements.lock
	for bundle in service scoring; do \
		uv pip compile --quiet $(TARGET) --only-binary :all: --no-header --no-annotate \
			pyproject.toml functions/locks/$$bundle.in \
			--excludes functions/locks/$$bundle.excludes \
			--output-file functions/locks/$$bundle.lock || exit; \
	done
