#include "dump/capture/locals_reader.h"

namespace pystack {
namespace {

// Larger batches share more reads. Smaller ones give a frame less time to move on before it is checked.
constexpr std::size_t kVariablesInBatch = 4096;

// `locals` are those of the scope's variables that have a value, in the same order.
void mark_arguments(const python::Scope& scope, std::vector<python::Local>& locals) {
  auto local = locals.begin();
  for (const python::Scope::Variable& variable : scope.variables) {
    if (!variable.is_argument || local == locals.end()) return;
    if (local->name == variable.name) local++->is_argument = true;
  }
}

}  // namespace

void LocalsReader::add(std::span<const python::LiveFrame> frames, const python::Variables& variables, Locals& locals,
                       const std::vector<bool>& hidden, Check check) {
  if (!jobs_.empty() && (&variables_->objects() != &variables.objects() || check != check_)) finish();
  variables_.emplace(variables);
  check_ = check;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    has_left_out_some_ = time_taken_ > kMaxTime || store_->size() + variables_read_ * sizeof(python::Local) > kMaxSize;
    if (has_left_out_some_) return;
    if (index == 0) locals = {std::vector<Locals::OfFrame>(frames.size()), store_};
    if (index < hidden.size() && hidden[index]) continue;
    if (jobs_.empty()) start_ = std::clock();
    jobs_.push_back({&frames[index], &locals.frames[index], variables.all(frames[index])});
    variables_waiting_ += jobs_.back().variables.size() + 1;
    if (variables_waiting_ >= kVariablesInBatch) finish();
  }
}

// An object that a variable has released may have been freed, and another may have taken its address.
void LocalsReader::confirm(const Job& job) const {
  const std::vector<python::Objects::Attribute> now = variables_->all(*job.frame);
  if (!variables_->is_unmoved(*job.frame) || now.size() != job.variables.size()) return job.locals->reset();
  for (std::size_t index = 0; index < now.size(); ++index) {
    python::Local& local = (**job.locals)[index];
    if (now[index].value != job.variables[index].value) local = {local.name, kChanging, 0, local.is_argument};
  }
}

// The objects are read after the variables that refer to them, and before the check, so they were alive meanwhile.
void LocalsReader::finish() {
  if (jobs_.empty()) return;
  const python::Objects& objects = variables_->objects();
  python::Reprs& reprs = reprs_.try_emplace(&objects, objects, secrets_, *store_).first->second;
  if (check_ == Check::Now) objects.memory().forget();
  for (const Job& job : jobs_)
    mark_arguments(variables_->scope(*job.frame->code), job.locals->emplace(reprs.of(job.variables)));
  reprs.forget();
  if (check_ == Check::Now) {
    objects.memory().forget();
    for (const Job& job : jobs_) confirm(job);
  }
  jobs_.clear();
  variables_read_ += std::exchange(variables_waiting_, 0);
  time_taken_ += Seconds(static_cast<double>(std::clock() - start_) / CLOCKS_PER_SEC);
}

}  // namespace pystack
