"""Which way is better, for the names that frameworks really log."""

import re

import pytest

from aiotb.format.points import Definition
from aiotb.reading.direction import direction, guessed, is_loss

# For each source, the names that are better high and those that are better low.
NAMES = {
    "Keras": (
        """accuracy val_binary_accuracy sparse_top_k_categorical_accuracy auc val_auc_1 precision
        recall f1_score fbeta_score r2_score cosine_similarity pearson_correlation mean_io_u
        concordance_correlation true_positives true_negatives specificity_at_sensitivity
        epoch_accuracy""",
        """loss val_loss epoch_loss binary_crossentropy categorical_focal_crossentropy hinge ctc
        categorical_generalized_cross_entropy squared_hinge huber_loss kl_divergence log_cosh
        logcosh poisson mean_absolute_error mean_absolute_percentage_error val_mae mse
        mean_squared_logarithmic_error root_mean_squared_error false_negatives false_positives""",
    ),
    "torchmetrics": (
        """MulticlassAccuracy BinaryAUROC AveragePrecision BERTScore BLEUScore CHRFScore CLIPScore
        CLIPImageQualityAssessment CohenKappa ConcordanceCorrCoef CriticalSuccessIndex DiceScore
        DeepNoiseSuppressionMeanOpinionScore DistanceIntersectionOverUnion ExactMatch F1Score
        ExplainedVariance FBetaScore InceptionScore JaccardIndex LogAUC MatthewsCorrCoef MeanIoU
        MeanAveragePrecision MultiScaleStructuralSimilarityIndexMeasure MutualInfoScore R2Score
        PanopticQuality PeakSignalNoiseRatio PerceptualEvaluationSpeechQuality ROUGEScore
        RetrievalHitRate RetrievalMAP RetrievalMRR SacreBLEUScore SpearmanCorrCoef
        ScaleInvariantSignalDistortionRatio ShortTimeObjectiveIntelligibility""",
        """CalibrationError CharErrorRate ContinuousRankedProbabilityScore CoverageError HingeLoss
        EditDistance FrechetInceptionDistance HammingDistance HausdorffDistance KLDivergence
        JensenShannonDivergence LearnedPerceptualImagePatchSimilarity LogCoshError MatchErrorRate
        MeanSquaredLogError NormalizedRootMeanSquaredError Perplexity ProcrustesDisparity
        RankingLoss RetrievalFallOut SpatialDistortionIndex SymmetricMeanAbsolutePercentageError
        TranslationEditRate WordErrorRate WordInfoLost""",
    ),
    "stable-baselines3 and RLlib": (
        """eval/mean_reward eval/success_rate rollout/ep_rew_mean time/fps train/explained_variance
        env_runners/episode_return_mean num_env_steps_sampled_per_second env_step_utilization""",
        """time/time_elapsed train/actor_loss train/approx_kl train/critic_loss train/ent_coef_loss
        train/entropy_loss train/policy_gradient_loss td_error timers/training_iteration
        env_reset_timer time_between_sampling time_this_iter_s""",
    ),
    "transformers, TRL and verl": (
        """eval/samples_per_second eval_steps_per_second train_tokens_per_second eval_accuracy
        mean_token_accuracy rewards/accuracies eval_rougeLsum eval_exact_match perf/mfu/actor
        critic/score/mean val/test_score/gsm8k perf/throughput pass@1 acc_norm""",
        """eval/loss train_loss eval_runtime eval_wer objective/kl loss/policy_avg timing_s/gen
        timing_per_token_ms/gen perf/time_per_step perf/max_memory_allocated_gb bits_per_byte""",
    ),
    "vision and speech": (
        """metrics/mAP50-95(B) mIoU val_F1 bbox/AP50 acc1 top5 psnr ms_ssim si_sdr SI-SNRi pesq
        stoi dnsmos MOTA PCK valAcc clip_score""",
        """val/box_loss top1_error error_top1 fid50k_full fid_score lpips val_l1 L2 abs_rel mpjpe
        EPE hd95 chamfer WER cer eer der mcd rtf valMSE accuracy_drop generalization_gap""",
    ),
    "language and control": (
        """charts/episodic_return charts/SPS survival_time win_rate distance_traveled non_toxic
        losses/explained_variance Loss/accuracy errors/r2 reward/min reward/std log_likelihood
        reward_per_step test_log_lik elbo""",
        """Loss/train valloss kl bpb val_bpb cross_entropy CrossEntropy reward_loss loss_reward
        losses/value_loss toxicity toxicity_score hallucination_rate collision_rate regret
        cost_per_success loss/min loss_per_token false_positive_rate loss/second_stage""",
    ),
    "rates": (
        """tokens/s tokens/sec tokens/second Tokens/Sec tok/s it/s samples/sec/gpu tokens/s/device
        global_step/sec perf/tokens_per_sec tokens_per_second_per_gpu tokensPerSec tokens-per-sec
        images_per_min episodes/hour samples_sec tok_s img_s wps tokens_per_gpu_sec GB/s
        time/tokens/sec throughput/device/batches_per_sec tokens/sec_avg""",
        """s/it sec/step ms/batch s/step seconds_per_step s_per_it sec_per_iter step_time step_ms
        latency latency/s time/rollout errors_per_second cost/hour step_time_s step_seconds""",
    ),
    "negations": (
        """neg_mean_squared_error neg_log_loss neg_brier_score negative_mse val_neg_rmse
        true_negative_rate""",
        """negative_log_likelihood neg_log_likelihood NegativeLogLikelihood val/neg_elbo nll
        neg_reward neg_si_sdr neg_elbo_loss one_minus_accuracy false_negative_rate loss_neg""",
    ),
}
UNKNOWN = """lr total_timesteps power weekly terror grad_norm epoch loss_scale grad_l2_norm gloss
drop_path_rate rollout/ep_len_mean train/clip_fraction train/ent_coef tokens steps"""


@pytest.mark.parametrize("source", NAMES)
def test_real_names(source):
    higher, lower = (names.split() for names in NAMES[source])
    assert [name for name in higher if guessed(name) is not True] == []
    assert [name for name in lower if guessed(name) is not False] == []


@pytest.mark.slow
def test_every_scorer_of_scikit_learn_is_better_high():
    """scikit-learn negates its errors, so that all of its scorers go one way."""
    names = pytest.importorskip("sklearn.metrics").get_scorer_names()
    ratios = re.compile("negative_likelihood_ratio")  # its "negative" is a class
    assert [name for name in names if not guessed(name) and not ratios.search(name)] == []


def test_an_unknown_name_is_assumed_to_be_better_high():
    assert [name for name in UNKNOWN.split() if guessed(name) is not None] == []
    assert str(direction("lr", [])) == "higher is better, which is only assumed"


def test_which_names_are_losses():
    losses = "loss val_loss Loss/train losses/value_loss trainLoss nll binary_crossentropy"
    others = "losses/approx_kl losses/explained_variance loss_scale Loss/accuracy mse gloss"
    assert all(map(is_loss, losses.split()))
    assert not any(map(is_loss, others.split()))


def test_a_deviation_count_or_sum_has_no_direction_of_its_own():
    defined = [Definition("drift", higher_is_better=False)]
    arrows = [direction(f"drift/{each}", defined).arrow for each in ("max", "std", "count", "sum")]
    assert arrows == ["↓", "↓?", "↓?", "↓?"]
    assert direction("reward_std", []).is_assumed
    assert direction("a/std", [Definition("a/std", higher_is_better=False)]).reason == "as defined"


def test_a_timer_is_better_low_whatever_it_times():
    assert {guessed(name) for name in ("time/reward", "timing_s/reward", "time/score")} == {False}
    assert {guessed(name) for name in ("time/fps", "time/tokens/sec", "time/tokens_sec")} == {True}
