<?xml version='1.0' encoding='utf-8'?>
<executable>
  <category>Registration</category>
  <title>Nonrigid AdaGrad Registration (batch)</title>
  <description>Aligns a moving volume to a fixed one. The verdict fail is an error, and gives no output. This is research software, not a medical device.</description>
  <version>0.3.0</version>
  <license>MIT</license>
  <contributor>The NonrigidAdaGradReg contributors</contributor>
  <parameters>
    <label>Inputs</label>
    <description>The two volumes are needed.</description>
    <image>
      <name>fixedVolume</name>
      <longflag>fixedVolume</longflag>
      <description>The fixed volume.</description>
      <label>Fixed volume</label>
      <channel>input</channel>
    </image>
    <image>
      <name>movingVolume</name>
      <longflag>movingVolume</longflag>
      <description>The moving volume.</description>
      <label>Moving volume</label>
      <channel>input</channel>
    </image>
    <pointfile fileExtensions=".mrk.json" coordinateSystem="lps">
      <name>fixedLandmarks</name>
      <longflag>fixedLandmarks</longflag>
      <description>Fixed points, to measure the error.</description>
      <label>Fixed landmarks</label>
      <channel>input</channel>
    </pointfile>
    <pointfile fileExtensions=".mrk.json" coordinateSystem="lps">
      <name>movingLandmarks</name>
      <longflag>movingLandmarks</longflag>
      <description>The same points in the moving image.</description>
      <label>Moving landmarks</label>
      <channel>input</channel>
    </pointfile>
    <image type="label">
      <name>fixedMask</name>
      <longflag>fixedMask</longflag>
      <description>Compare the images only in this region of the fixed image.</description>
      <label>Fixed mask</label>
      <channel>input</channel>
    </image>
    <image type="label">
      <name>movingMask</name>
      <longflag>movingMask</longflag>
      <description>Compare them only in this region of the moving image.</description>
      <label>Moving mask</label>
      <channel>input</channel>
    </image>
    <transform fileExtensions=".h5">
      <name>initial</name>
      <longflag>initial</longflag>
      <description>Start from this transform file, displacement field or result folder.</description>
      <label>Initial</label>
      <channel>input</channel>
    </transform>
    <string hidden="true">
      <name>placements</name>
      <longflag>placements</longflag>
      <description>The inputs' parent transforms. The main module fills this in.</description>
      <label>Placements</label>
      <default>unknown</default>
    </string>
  </parameters>
  <parameters>
    <label>Outputs</label>
    <description>Choose at least one.</description>
    <transform fileExtensions=".h5">
      <name>outputTransform</name>
      <longflag>outputTransform</longflag>
      <description>Brings moving onto fixed.</description>
      <label>Output transform</label>
      <channel>output</channel>
    </transform>
    <image>
      <name>outputVolume</name>
      <longflag>outputVolume</longflag>
      <description>The moving volume on the fixed volume's grid.</description>
      <label>Output volume</label>
      <channel>output</channel>
    </image>
    <table fileExtensions=".csv">
      <name>outputTable</name>
      <longflag>outputTable</longflag>
      <description>The error at each landmark.</description>
      <label>Output table</label>
      <channel>output</channel>
    </table>
    <string>
      <name>verdict</name>
      <description>pass or review.</description>
      <label>Verdict</label>
      <channel>output</channel>
    </string>
    <string>
      <name>reasons</name>
      <description>Why.</description>
      <label>Reasons</label>
      <channel>output</channel>
    </string>
  </parameters>
  <parameters>
    <label>Settings</label>
    <description>What is left empty, or at preset, is the preset's.</description>
    <string>
      <name>preset</name>
      <longflag>preset</longflag>
      <description>Starting values: general, lung, aboarab2021, qiao2014, or the path of a TOML file.</description>
      <label>Preset</label>
    </string>
    <string-enumeration>
      <name>quality</name>
      <longflag>quality</longflag>
      <description>How much detail to resolve. standard: right for most work; fast: half the resolution; fine: more voxels, knots and iterations.</description>
      <label>Quality</label>
      <default>preset</default>
      <element>preset</element>
      <element>standard</element>
      <element>fast</element>
      <element>fine</element>
    </string-enumeration>
    <string-enumeration>
      <name>optimizer</name>
      <longflag>optimizer</longflag>
      <description>The update rule. adagrad: AdaGrad with momentum; adam: Adam; adamax: Adamax; adamp: AdamP; rangerqh: RangerQH; sgd: plain gradient descent; lbfgs: L-BFGS; asgd: adaptive stochastic gradient descent.</description>
      <label>Optimizer</label>
      <default>preset</default>
      <element>preset</element>
      <element>adagrad</element>
      <element>adam</element>
      <element>adamax</element>
      <element>adamp</element>
      <element>rangerqh</element>
      <element>sgd</element>
      <element>lbfgs</element>
      <element>asgd</element>
    </string-enumeration>
    <string-enumeration>
      <name>stage</name>
      <longflag>stage</longflag>
      <description>The last stage to run. deformable: a B-spline after the linear stage; affine: shift, turn, scale and shear; rigid: shift and turn.</description>
      <label>Stage</label>
      <default>preset</default>
      <element>preset</element>
      <element>deformable</element>
      <element>affine</element>
      <element>rigid</element>
    </string-enumeration>
    <string>
      <name>stiffness</name>
      <longflag>stiffness</longflag>
      <description>Multiplies the regularizer's weight: higher gives a smoother deformation. From 0.01 to 100.</description>
      <label>Stiffness</label>
    </string>
    <string-enumeration>
      <name>metric</name>
      <longflag>metric</longflag>
      <description>How the images are compared. auto: chosen from the images; lcc: local correlation, for one contrast; lcc2: squared local correlation, for two; ncc: correlation over the whole overlap; msd: mean squared difference, for equal intensities; mi: mutual information; nmi: normalised mutual information; lcc_nmi: lcc plus nmi, for two people; mind: self-similarity descriptors, for two contrasts.</description>
      <label>Metric</label>
      <default>preset</default>
      <element>preset</element>
      <element>auto</element>
      <element>lcc</element>
      <element>lcc2</element>
      <element>ncc</element>
      <element>msd</element>
      <element>mi</element>
      <element>nmi</element>
      <element>lcc_nmi</element>
      <element>mind</element>
    </string-enumeration>
    <string-enumeration>
      <name>regularizer</name>
      <longflag>regularizer</longflag>
      <description>How roughness is penalised. tv: total variation, which lets organs slide; diffusion: smooth everywhere.</description>
      <label>Regularizer</label>
      <default>preset</default>
      <element>preset</element>
      <element>tv</element>
      <element>diffusion</element>
    </string-enumeration>
    <string>
      <name>window_low</name>
      <longflag>window_low</longflag>
      <description>CT values below this count as equal. From -1,100 to 3,000 HU.</description>
      <label>Window low</label>
    </string>
    <string>
      <name>window_high</name>
      <longflag>window_high</longflag>
      <description>CT values above this count as equal. From -1,100 to 3,000 HU.</description>
      <label>Window high</label>
    </string>
    <string>
      <name>momentum</name>
      <longflag>momentum</longflag>
      <description>The share of each AdaGrad step that is carried into the next. From 0 to 0.95.</description>
      <label>Momentum</label>
    </string>
    <string>
      <name>delta</name>
      <longflag>delta</longflag>
      <description>How far a level's first step moves the voxels, as their mean plus two SD. From 0.01 to 10 voxels.</description>
      <label>Delta</label>
    </string>
    <string-enumeration>
      <name>estimator</name>
      <longflag>estimator</longflag>
      <description>How asgd finds its step size. eta_am: Qiao's, lowered for sampling noise; am: Qiao's; original: Klein's; original_a: Klein's step size, with Qiao's fixed sigmoid.</description>
      <label>Estimator</label>
      <default>preset</default>
      <element>preset</element>
      <element>eta_am</element>
      <element>am</element>
      <element>original</element>
      <element>original_a</element>
    </string-enumeration>
    <string>
      <name>samples</name>
      <longflag>samples</longflag>
      <description>Random voxels per iteration for msd, ncc, mi and nmi; 0 takes all. From 0 to 100,000,000.</description>
      <label>Samples</label>
    </string>
    <string>
      <name>seed</name>
      <longflag>seed</longflag>
      <description>Seeds the random samples. From 0 to 2,147,483,647.</description>
      <label>Seed</label>
    </string>
    <string>
      <name>steps</name>
      <longflag>steps</longflag>
      <description>Step sizes, one a level, in place of the automatic ones. From 0 to 1,000,000.</description>
      <label>Steps</label>
    </string>
    <string>
      <name>iterations</name>
      <longflag>iterations</longflag>
      <description>Iterations, one number a level, in place of the quality's. From 1 to 100,000.</description>
      <label>Iterations</label>
    </string>
    <string>
      <name>weights</name>
      <longflag>weights</longflag>
      <description>Regularizer weights, one a level, in place of the metric's. From 0 to 1,000,000.</description>
      <label>Weights</label>
    </string>
    <string-enumeration>
      <name>recipe</name>
      <longflag>recipe</longflag>
      <description>The normalisation and the pyramid. auto: derived from the images; aboarab2021: that paper's; qiao2014: that paper's.</description>
      <label>Recipe</label>
      <default>preset</default>
      <element>preset</element>
      <element>auto</element>
      <element>aboarab2021</element>
      <element>qiao2014</element>
    </string-enumeration>
    <string-enumeration>
      <name>early_stopping</name>
      <longflag>early_stopping</longflag>
      <description>Leave a level once the loss has stopped falling.</description>
      <label>Early stopping</label>
      <default>preset</default>
      <element>preset</element>
      <element>true</element>
      <element>false</element>
    </string-enumeration>
    <string>
      <name>tolerance</name>
      <longflag>tolerance</longflag>
      <description>The verdict's limit for TRE, surface distance and inverse consistency; 0 takes the largest voxel dimension, as TG-132 does. From 0 to 100 mm.</description>
      <label>Tolerance</label>
    </string>
    <string>
      <name>dice_tolerance</name>
      <longflag>dice_tolerance</longflag>
      <description>The least Dice that passes. From 0 to 1.</description>
      <label>Dice tolerance</label>
    </string>
    <string>
      <name>volume_tolerance</name>
      <longflag>volume_tolerance</longflag>
      <description>The largest change of a structure's volume that passes. From 0 to 10,000 %.</description>
      <label>Volume tolerance</label>
    </string>
    <string-enumeration>
      <name>inverse_consistency</name>
      <longflag>inverse_consistency</longflag>
      <description>Also register the other way, and measure how far the two disagree.</description>
      <label>Inverse consistency</label>
      <default>preset</default>
      <element>preset</element>
      <element>true</element>
      <element>false</element>
    </string-enumeration>
    <string-enumeration>
      <name>landmark_space</name>
      <longflag>landmark_space</longflag>
      <description>What the numbers are in a landmark file that does not say. auto: LPS millimetres, if the points then lie in the image; lps: LPS millimetres; ras: RAS millimetres; index0: voxel indices from 0; index1: voxel indices from 1.</description>
      <label>Landmark space</label>
      <default>preset</default>
      <element>preset</element>
      <element>auto</element>
      <element>lps</element>
      <element>ras</element>
      <element>index0</element>
      <element>index1</element>
    </string-enumeration>
    <string-enumeration>
      <name>device</name>
      <longflag>device</longflag>
      <description>Where to compute. auto: a working GPU, else the CPU; cpu: the CPU; cuda: an NVIDIA GPU.</description>
      <label>Device</label>
      <default>preset</default>
      <element>preset</element>
      <element>auto</element>
      <element>cpu</element>
      <element>cuda</element>
    </string-enumeration>
  </parameters>
</executable>
